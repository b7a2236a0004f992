// A simulated tester. It runs on an Xvfb screen, speaks through an ALSA file device with flite's voice,
// and controls the mouse and keyboard with xdotool.

import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import * as path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { startShop } from './shop.mjs';

const runProgram = promisify(execFile);
// 48 kHz stereo floats, which is what cpal asks of this device.
const BYTES_PER_SECOND = 48_000 * 8;
const CHUNK_BYTES = BYTES_PER_SECOND / 50;
const AUDIBLE_AMPLITUDE = 0.03;

let seed = 1;
export function generateNoise() {
  seed = (seed * 16_807) % 2_147_483_647;
  return (seed / 2_147_483_647 - 0.5) / 200;
}

async function waitUntil(description, condition) {
  for (const deadline = Date.now() + 300_000; !condition(); await sleep(20)) {
    if (Date.now() > deadline) throw new Error(`timed out waiting for ${description}`);
  }
}

/** Raw samples of `text`, as `ffmpeg` writes them with these output options. */
export async function synthesizeSpeech(text, voice, directory, format) {
  const file = path.join(directory, 'said.wav');
  await runProgram('flite', ['-voice', voice, '-t', text, '-o', file]);
  return (await runProgram('ffmpeg', ['-i', file, ...format, '-'], { encoding: 'buffer', maxBuffer: 1 << 28 })).stdout;
}

/** Keeps the device's pipe full of room noise and speech. The reader sets the pace. */
class VirtualMicrophone {
  writtenBytes = 0;
  pending = Buffer.alloc(0);

  constructor(pipe) {
    this.pipe = fs.openSync(pipe, fs.constants.O_RDWR | fs.constants.O_NONBLOCK);
    this.timer = setInterval(() => this.fillPipe(), 5);
  }

  fillPipe() {
    try {
      for (;;) {
        if (!this.pending.length) this.pending = Buffer.from(Float32Array.from({ length: CHUNK_BYTES / 4 }, () => generateNoise()).buffer);
        const count = fs.writeSync(this.pipe, this.pending);
        this.writtenBytes += count;
        this.pending = this.pending.subarray(count);
      }
    } catch (error) {
      if (error.code !== 'EAGAIN') throw error;
    }
  }

  /** The position in the wav that is being recorded now. The pipe holds 64 KiB. */
  get now() {
    return (this.writtenBytes - 65_536) / BYTES_PER_SECOND;
  }

  /** Queues the sound, and returns the start and end times of its audible part. */
  queueSound(sound) {
    const offset = this.writtenBytes + this.pending.length;
    const samples = new Float32Array(Uint8Array.from(sound).buffer);
    const getTime = (index) => (offset + index * 4) / BYTES_PER_SECOND;
    const isAudible = (sample) => Math.abs(sample) > AUDIBLE_AMPLITUDE;
    this.pending = Buffer.concat([this.pending, sound]);
    return { start: getTime(samples.findIndex(isAudible)), end: getTime(samples.findLastIndex(isAudible)) };
  }
}

/**
 * Runs `command`, which must open the recorder on `shop`, and performs `script` there. An entry is one of
 * `{say, about, over}`, `{click}`, `{type, into}`, `{key}`, `{wait}` and `{terminal}`. `over` goes on without
 * waiting for the speech to end, and `terminal` is typed at the command.
 */
export async function performScript({ command, cwd, env, shop, script, voice = 'rms' }) {
  const directory = fs.mkdtempSync(path.join(tmpdir(), 'tester-'));
  const sounds = new Map();
  for (const { say } of script.filter((entry) => entry.say)) {
    sounds.set(say, await synthesizeSpeech(say, voice, directory, ['-f', 'f32le', '-ar', '48000', '-ac', '2']));
  }
  const pipe = path.join(directory, 'microphone');
  await runProgram('mkfifo', [pipe]);
  const alsa = path.join(directory, 'alsa.conf');
  fs.writeFileSync(alsa, `pcm.!default { type file slave.pcm { type null } file "/dev/null" infile "${pipe}" format raw }`);
  const microphone = new VirtualMicrophone(pipe);

  const xServer = spawn('Xvfb', ['-displayfd', '1', '-screen', '0', '1700x1000x24'], { stdio: ['ignore', 'pipe', 'ignore'] });
  const DISPLAY = `:${String((await once(xServer.stdout, 'data'))[0]).trim()}`;
  const runXdotool = (...args) => runProgram('xdotool', args.map(String), { env: { ...process.env, DISPLAY } });
  // `script` gives the command a terminal.
  const line = command.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ');
  const child = spawn('script', ['-qefc', `stty cols 120 rows 40; exec ${line}`, '/dev/null'], { cwd, env: { ...process.env, ALSA_CONFIG_PATH: alsa, TERM: 'xterm', ...env, DISPLAY, BASE_URL: shop.url } });
  const result = { output: '', remarks: [], actions: [] };
  child.stdout.on('data', (data) => (result.output += data));
  const closed = once(child, 'close');

  const clickElement = async (id) => {
    await waitUntil(`#${id} in the recorder\n${result.output}`, () => shop.positions[id] || child.exitCode !== null);
    if (!shop.positions[id]) throw new Error(`the command ended early:\n${result.output}`);
    // The recorder has to see the element under the pointer before it is clicked.
    await runXdotool('mousemove', ...shop.positions[id].map(Math.round), 'sleep', 0.25, 'click', 1);
  };
  try {
    shop.positions = {};
    await waitUntil('the recorder', () => 'cookie' in shop.positions || child.exitCode !== null);
    result.cookie = shop.positions.cookie;
    await sleep(1000);
    for (const entry of script) {
      if (entry.say) {
        const interval = microphone.queueSound(sounds.get(entry.say));
        result.remarks.push({ ...entry, ...interval });
        await waitUntil('the speech to be recorded', () => microphone.now > (entry.over ? interval.start : interval.end) || child.exitCode !== null);
      }
      if (entry.click ?? entry.into) await clickElement(entry.click ?? entry.into);
      if (entry.click) result.actions.push({ ...entry, time: microphone.now });
      if (entry.type) await runXdotool('sleep', 0.3, 'type', '--delay', 60, entry.type);
      if (entry.key) await runXdotool('key', entry.key);
      if (entry.terminal) child.stdin.write(entry.terminal);
      await sleep(1000 * (entry.wait ?? (entry.say ? 0.1 : 0.8)));
    }
    await sleep(1000);
    // A busy browser can miss a key. Its page stops reporting once it has closed.
    for (let attempt = 0; attempt < 30 && 'cookie' in shop.positions && child.exitCode === null; attempt++) {
      await runXdotool('mousemove', 600, 600, 'sleep', 0.3, 'key', 'ctrl+w', 'sleep', 1);
      shop.positions = {};
      await sleep(2000);
    }
    await waitUntil(`the command to end\n${result.output}`, () => child.exitCode !== null);
    [result.status] = await closed;
    return result;
  } finally {
    clearInterval(microphone.timer);
    fs.closeSync(microphone.pipe);
    child.kill();
    xServer.kill();
    fs.rmSync(directory, { recursive: true });
  }
}

// As a program: node tester.mjs SCRIPT_JSON COMMAND...
if (import.meta.filename === process.argv[1]) {
  const [script, ...command] = process.argv.slice(2);
  const shop = await startShop();
  const result = await performScript({ command, shop, script: JSON.parse(script) });
  console.log(JSON.stringify({ ...result, writeCount: shop.writeCount }));
  shop.close();
}
