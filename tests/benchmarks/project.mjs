// Synthetic projects of any size, in a temporary directory.

import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';

export const checkout = resolve(import.meta.dirname, '../..');
export const binary = process.env.E2E_AI ?? join(checkout, 'target/dist/e2e-ai');
export const env = { PATH: process.env.PATH, HOME: process.env.HOME };
export const computeMedian = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];

export async function withTempProject(measure) {
  const cwd = mkdtempSync(join(tmpdir(), 'e2e-ai-bench-'));
  const writeFile = (path, text) => {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    writeFileSync(join(cwd, path), text);
  };
  const runProgram = (program, args, extraEnv) => execFileSync(program, args, { cwd, env: { ...env, ...extraEnv }, stdio: 'pipe', maxBuffer: 1 << 28 });
  try {
    return await measure({ cwd, writeFile, runProgram });
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

/** Gives each issue a recording, and returns the keys. */
export function writeIssues(writeFile, count) {
  // Thousands of browser runs would only slow the set-up: later commands read the same files regardless of what wrote them.
  const outputs = 'echo {key} | tee {out.trace} {out.results} {out.screenshot} {out.video} {out.summary}';
  writeFile('.e2e-ai/graph.toml', `[rule.test]\ncommand = ["sh", "-c", "${outputs}"]\npool = "cpu"\nbatch = false\n`);
  return Array.from({ length: count }, (_, index) => {
    const key = `PROJ-${index + 1}`;
    const steps = `await page.goto('/area${index}/items');\nawait expect(page.getByText('${key}')).toBeVisible();`;
    writeFile(`.e2e-ai/${key}/codegen-20270101-000000.ts`, `test('test', async ({ page }) => {\n${steps}\n});`);
    return key;
  });
}

/** A Next.js app with 50 files to each area: two pages, a form, an API hook, and components that import each other. */
export function writeApp(writeFile, fileCount) {
  writeFile('package.json', '{ "dependencies": { "next": "15", "react": "19" } }');
  writeFile('tsconfig.json', '{ "compilerOptions": { "paths": { "@/*": ["./src/*"] } } }');
  for (let area = 0; area < fileCount / 50; area++) {
    const renderPage = (name) => `import { ${name} } from '@/parts/area${area}/${name}';\nexport default function Page() { return <${name} />; }\n`;
    writeFile(`src/app/area${area}/items/page.tsx`, renderPage('Part0'));
    writeFile(`src/app/area${area}/items/new/page.tsx`, renderPage('Form'));
    writeFile(`src/parts/area${area}/useItems.ts`, `export const useItems = () => fetch('/api/area${area}/items');\n`);
    writeFile(`src/parts/area${area}/Form.tsx`, `export const Form = () => <form onSubmit={() => fetch('/api/area${area}/items', { method: 'POST' })}><label>Name <input name="name" required /></label><button>Save</button></form>;\n`);
    for (let part = 0; part < 46; part++) {
      const childIndexes = [2 * part + 1, 2 * part + 2].filter((childIndex) => childIndex < 46);
      const imports = childIndexes.map((childIndex) => `import { Part${childIndex} } from './Part${childIndex}';\n`).join('');
      const shared = area ? `import { Part45 as Badge } from '@/parts/area0/Part45';\n` : 'const Badge = () => null;\n';
      const body = `<section><h2>Part ${part} of area ${area}</h2><Badge />${childIndexes.map((childIndex) => `<Part${childIndex} />`).join('')}<button onClick={() => setOpen(!isOpen)}>More</button></section>`;
      writeFile(`src/parts/area${area}/Part${part}.tsx`, `import { useState } from 'react';\nimport { useItems } from './useItems';\n${imports}${shared}\nexport function Part${part}() {\n  const [isOpen, setOpen] = useState(false);\n  useItems();\n  return ${body};\n}\n`);
    }
  }
}
