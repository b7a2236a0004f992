// Prints each test's result against the answer key, and the totals.

import { loadavg } from 'node:os';
import { findEntry, isRepairable } from './answer-key.mjs';
import { findMissedSteps } from './elements.mjs';

const getFirstLine = (value) => String(value?.message ?? value ?? '').split('\n')[0].slice(0, 240);

export function printTriageScore(answerKey, failures) {
  const rows = failures.map((failure) => ({ failure, entry: findEntry(answerKey, failure) })).filter(({ entry }) => entry.category);
  const wrongRows = rows.filter(({ failure, entry }) => ![entry.category].flat().includes(failure.category));
  for (const { failure, entry } of wrongRows) console.log(`  WRONG ${failure.category}, expected ${entry.category}: ${entry.name}\n      ${getFirstLine(failure.evidence[0])}`);
  console.log(`triage right: ${rows.length - wrongRows.length} of ${rows.length}`);
}

/** Joins each result of `heal` with its key entry, and with the run of its repair after `accept`. */
export function scoreRepairs(answerKey, results, expectedRuns, actualRuns) {
  return results.map((result) => {
    const entry = findEntry(answerKey, result);
    const { hasPassed = false, steps = [] } = actualRuns[entry.name] ?? {};
    const missedSteps = hasPassed && isRepairable(entry) ? findMissedSteps(expectedRuns[entry.name].steps, steps) : [];
    return { ...entry, outcome: result.outcome, reason: result.reason, hasPassed, missedSteps };
  });
}

export function printHealScore(rows) {
  for (const { name, verdict, outcome, reason, hasPassed, missedSteps } of rows) {
    const runResult = outcome === 'healed' || outcome === 'proposed' ? (hasPassed ? ', passes' : ', FAILS') : '';
    console.log(`  ${outcome}${runResult} (key: ${verdict}) ${name}${reason ? `\n      ${getFirstLine(reason)}` : ''}`);
    for (const { selector } of missedSteps) console.log(`      does not use the element of ${selector}`);
  }
  const selectRows = (verdict, outcome) => rows.filter((row) => (!verdict || row.verdict === verdict) && (!outcome || row.outcome === outcome));
  const countPassing = (selected) => selected.filter((row) => row.hasPassed).length;
  const countExact = (selected) => countPassing(selected.filter((row) => !row.missedSteps.length));
  console.log(`locator-only breaks healed: ${countExact(selectRows('heal', 'healed'))} of ${selectRows('heal').length} (and ${countExact(selectRows('heal', 'proposed'))} proposed and passing)`);
  console.log(`healed to a wrong element: ${selectRows(null, 'healed').filter((row) => row.missedSteps.length).length}`);
  console.log(`healed but failing: ${selectRows(null, 'healed').length - countPassing(selectRows(null, 'healed'))}`);
  console.log(`flow changes proposed and passing: ${countPassing(selectRows('flow', 'proposed'))} of ${selectRows('flow').length} (and ${selectRows('flow', 'healed').length} healed with no proposal)`);
  console.log(`refuse cases wrongly healed: ${selectRows('refuse', 'healed').length} of ${selectRows('refuse').length} (and ${selectRows('refuse', 'proposed').length} proposed)`);
  console.log(`passing tests not reported as passing: ${selectRows('passing').length - selectRows('passing', 'passing').length} of ${selectRows('passing').length}`);
}

/** The limit is three passing runs plus 10 s for each broken test, and one run for each other test. */
export function printTime(answerKey, baselineResults, healSeconds) {
  const sumSeconds = (results) => results.reduce((sum, result) => sum + result.durationMs / 1000, 0);
  const brokenResults = baselineResults.filter((result) => findEntry(answerKey, result).verdict !== 'passing');
  const limitSeconds = sumSeconds(baselineResults) + 2 * sumSeconds(brokenResults) + 10 * brokenResults.length;
  console.log(`time: heal ${healSeconds.toFixed(1)} s for ${brokenResults.length} broken tests, whose passing runs take ${sumSeconds(brokenResults).toFixed(1)} s; limit ${limitSeconds.toFixed(1)} s; load ${loadavg()[0].toFixed(1)}`);
}
