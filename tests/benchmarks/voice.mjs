// Measures narration: node tests/benchmarks/voice.mjs accuracy|speed|hour
//
// First: cargo build --profile dist --workspace --features audio --bins --example whisper_peer
// TARGET names another directory of executables. It needs what scripts/test installs, and GNU time.

import { spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { homedir, loadavg, tmpdir } from 'node:os';
import * as path from 'node:path';
import { startShop } from '../voice/shop.mjs';
import { generateNoise, performScript, synthesizeSpeech } from '../voice/tester.mjs';

const checkout = path.resolve(import.meta.dirname, '../..');
const target = path.resolve(process.env.TARGET ?? path.join(checkout, 'target/dist'));
const e2eAi = path.join(target, 'e2e-ai');
const model = path.join(process.env.XDG_CACHE_HOME ?? path.join(homedir(), '.cache'), 'e2e-ai/whisper-v1/base.bin');

// `about` is the action that a segment belongs to, as a part of its line and which such line it is.
const RECORDINGS = [
  { habit: 'announces', voice: 'rms', script: [
    { say: 'I start in the shop.', about: ['goto'], wait: 1.2 },
    { say: 'First I put a mug in the cart.', about: ['Add mug'] }, { click: 'mug' },
    { say: 'And one more.', about: ['Add mug', 1] }, { click: 'mug' },
    { say: 'The total should be one hundred.', about: ['Add mug', 1], wait: 1.2 },
    { say: 'Now I enter the discount code.', about: ['Coupon.*fill'] }, { type: 'SAVE10', into: 'coupon' },
    { say: 'Let me use it.', about: ['Apply'] }, { click: 'apply' },
    { say: 'Check that the total is ninety.', about: ['Apply'], wait: 1.2 },
    { say: 'Then I add something else.', about: ['Add teapot'] }, { click: 'teapot' },
    { say: 'The price goes up again.', about: ['Add teapot'], wait: 1.2 },
    { say: 'Finally I open my orders.', about: ['Orders'] }, { click: 'orders' },
    { say: 'I should see the list.', about: ['Orders'] },
  ] },
  { habit: 'talks over', voice: 'slt', script: [
    { say: 'I go to the account page.', about: ['Account'], over: true }, { click: 'account', wait: 2.5 },
    { say: 'Here I type who I am.', about: ['Full name.*fill'], over: true }, { type: 'Ada Lovelace', into: 'who', wait: 1.8 },
    { say: 'Next comes the email address.', about: ['Email.*fill'], over: true }, { type: 'ada@example.test', into: 'email', wait: 1.5 },
    { say: 'I choose a strong password.', about: ['Password.*fill'], over: true }, { type: 'hunter2', into: 'password', wait: 2 },
    { say: 'I agree to the conditions.', about: ['terms'], over: true }, { click: 'terms', wait: 2.8 },
    { say: 'And this one as well.', about: ['Newsletter'], over: true }, { click: 'news', wait: 2.5 },
    { say: 'Both boxes should be checked.', about: ['Newsletter'], wait: 1.2 },
    { say: 'Now I submit the form.', about: ['Sign up'], over: true }, { click: 'join', wait: 2.5 },
    { say: 'Make sure the welcome message appears.', about: ['Sign up'] },
  ] },
  { habit: 'reports afterwards', voice: 'awb', script: [
    { click: 'orders' }, { say: 'I opened the list of orders.', about: ['Orders'], wait: 1 },
    { type: 'Beta', into: 'search' }, { say: 'That was the name to search for.', about: ['Search orders.*fill'], wait: 1 },
    { click: 'Beta' }, { say: 'I picked the second row.', about: ['#Beta'], wait: 1 },
    { say: 'It shows which one I am editing.', about: ['#Beta'], wait: 1 },
    { click: 'icon' }, { say: 'The little grey square.', about: ['#icon'], wait: 1 },
    { click: 'express' }, { say: 'Fast delivery this time.', about: ['Express'], wait: 1 },
    { click: 'Alpha' }, { say: 'Over to the first row.', about: ['#Alpha'], wait: 1 },
    { click: 'save' }, { say: 'I saved the changes.', about: ['Save'], wait: 1 },
    { say: 'Verify that the order is saved.', about: ['Save'] },
  ] },
];
const TEXTS = RECORDINGS.flatMap((recording) => recording.script).flatMap((entry) => entry.say ?? []);

function createProject() {
  const root = fs.mkdtempSync(path.join(tmpdir(), 'voice-'));
  fs.writeFileSync(path.join(root, 'package.json'), '{}');
  fs.symlinkSync(path.join(checkout, 'node_modules'), path.join(root, 'node_modules'));
  process.on('exit', () => fs.rmSync(root, { recursive: true }));
  return root;
}

function runTimed(cwd, ...command) {
  const { status, stdout, stderr } = spawnSync('/usr/bin/time', ['-f', '%e %U %S %M', ...command], { cwd, encoding: 'utf8' });
  if (status !== 0) throw new Error(stdout + stderr);
  const [wall, user, system, kilobytes] = stderr.trim().split('\n').at(-1).split(' ').map(Number);
  return { stdout, wall, cpu: +(user + system).toFixed(1), megabytes: Math.round(kilobytes / 1024) };
}

const runTranscribe = (cwd, ...args) => runTimed(cwd, e2eAi, 'transcribe', '--provider', 'builtin', '--force', ...args);

function countWordErrors(spoken, transcribed) {
  const normalizeText = (text) => text.toLowerCase().replace(/\b100\b/g, 'one hundred').replace(/\b90\b/g, 'ninety').replace('gray', 'grey');
  const [expected, actual] = [spoken, transcribed].map((texts) => normalizeText(texts.join(' ')).match(/[a-z0-9']+/g) ?? []);
  let row = [...Array(actual.length + 1).keys()];
  for (const [index, word] of expected.entries()) {
    const next = [index + 1];
    actual.forEach((other, position) => next.push(Math.min(row[position] + (word === other ? 0 : 1), row[position + 1] + 1, next[position] + 1)));
    row = next;
  }
  return `${row.at(-1)} of ${expected.length}`;
}

const findNearestSegment = (transcribed, { start }) => transcribed.reduce((a, b) => (Math.abs(a.start - start) <= Math.abs(b.start - start) ? a : b));

function scoreTranscript(spoken, transcribed) {
  const worstStart = Math.max(...spoken.map((segment) => Math.abs(findNearestSegment(transcribed, segment).start - segment.start)));
  return { wordErrors: countWordErrors(spoken.map(({ say }) => say), transcribed.map(({ text }) => text)), worstStart: +worstStart.toFixed(2) };
}

async function recordNarration({ habit, voice, script }) {
  const [cwd, shop] = [createProject(), await startShop()];
  const { remarks, status, output } = await performScript({ command: [e2eAi, 'record', '--key', 'A-1', '--no-trace'], cwd, shop, script, voice });
  shop.close();
  if (status !== 0) throw new Error(output);
  return { habit, cwd, remarks };
}

function measureAccuracy({ habit, cwd, remarks }) {
  const findFile = (pattern) => path.join(cwd, '.e2e-ai/A-1', fs.readdirSync(path.join(cwd, '.e2e-ai/A-1')).find((name) => pattern.test(name)));
  const readFile = (pattern) => fs.readFileSync(findFile(pattern), 'utf8');
  const scorePlacement = () => {
    const [transcribed, lines] = [JSON.parse(readFile(/transcript\.json$/)), readFile(/^annotated.*ts$/).split('\n')];
    const actions = [...lines.keys()].filter((position) => lines[position].includes('await '));
    const isCorrect = (segment) => {
      const comment = lines.findIndex((line) => line.includes(`"${findNearestSegment(transcribed, segment).text}"`));
      const [pattern, occurrence = 0] = segment.about;
      return actions.find((position) => position > comment) === actions.filter((position) => new RegExp(pattern).test(lines[position]))[occurrence];
    };
    if (process.env.VERBOSE) console.log(lines.join('\n'));
    return `${remarks.filter(isCorrect).length} of ${remarks.length}`;
  };
  runTranscribe(cwd, '--key', 'A-1');
  const result = { habit, placed: scorePlacement(), ...scoreTranscript(remarks, JSON.parse(readFile(/transcript\.json$/))) };
  fs.rmSync(findFile(/^times-/));
  runTranscribe(cwd, '--key', 'A-1');
  return { ...result, placedWithoutTimes: scorePlacement() };
}

/** Writes `talk.wav`, in which each segment is followed by a pause twice as long. */
async function writeNarration(cwd) {
  const [spoken, samples] = [[], []];
  for (const say of TEXTS) {
    const sound = new Float32Array(Uint8Array.from(await synthesizeSpeech(say, 'rms', cwd, ['-f', 'f32le', '-ar', '16000'])).buffer);
    const speech = sound.slice(sound.findIndex((sample) => Math.abs(sample) > 0.01), sound.findLastIndex((sample) => Math.abs(sample) > 0.01));
    spoken.push({ say, start: (samples.length + speech.length) / 16_000 });
    for (let position = -speech.length; position < 2 * speech.length; position++) samples.push((speech[position] ?? 0) + generateNoise());
  }
  spawnSync('ffmpeg', ['-f', 'f32le', '-ar', '16000', '-i', '-', 'talk.wav'], { cwd, input: Buffer.from(Float32Array.from(samples).buffer) });
  console.log(`${Math.round(samples.length / 16_000)} s of audio`);
  return spoken;
}

async function measureSpeed() {
  const cwd = createProject();
  const spoken = await writeNarration(cwd);
  runTranscribe(cwd, 'talk.wav');
  const runPeer = (beams) => runTimed(cwd, path.join(target, 'examples/whisper_peer'), model, 'talk.wav', beams);
  const runOwn = () => ({ ...runTranscribe(cwd, 'talk.wav'), stdout: fs.readFileSync(path.join(cwd, 'e2e/transcripts/talk-transcript.json'), 'utf8') });
  const implementations = Object.entries({ 'e2e-ai': runOwn, 'whisper.cpp': () => runPeer('5'), 'whisper.cpp, greedy': () => runPeer('1') });
  const rounds = Array.from({ length: Number(process.env.ROUNDS ?? 3) }, () => implementations).flat();
  return rounds.map(([name, run]) => {
    const { stdout, ...cost } = run();
    return { name, ...cost, ...scoreTranscript(spoken, JSON.parse(stdout)), load: loadavg()[0] };
  });
}

async function measureHour() {
  const cwd = createProject();
  await writeNarration(cwd);
  spawnSync('ffmpeg', ['-stream_loop', '-1', '-i', 'talk.wav', '-t', '3600', '-ar', '48000', '-ac', '2', '-c:a', 'pcm_s24le', 'hour.wav'], { cwd });
  return [{ ...runTranscribe(cwd, 'hour.wav'), load: loadavg()[0] }];
}

const measures = { accuracy: async () => (await Promise.all(RECORDINGS.map(recordNarration))).map(measureAccuracy), speed: measureSpeed, hour: measureHour };
console.table(await measures[process.argv[2]]());
