// A mock of OpenAI's transcription service, with the same validation, and of a model hub that serves invalid files.

import http from 'node:http';

const UPLOAD_LIMIT = 25 * 1024 * 1024;
const uploads = [];
let isBusy = true;

async function handleTranscription(request) {
  const createError = (status, message, code = null) => [status, { error: { message, type: 'invalid_request_error', code } }];
  const body = Buffer.concat(await request.toArray());
  const key = request.headers.authorization?.replace('Bearer ', '');
  if (key !== 'sk-test') return createError(401, `Incorrect API key provided: ${key}`, 'invalid_api_key');
  if (body.length > UPLOAD_LIMIT) return createError(413, 'Maximum content size limit exceeded');
  const form = await new Response(body, { headers: { 'content-type': request.headers['content-type'] } }).formData();
  if (form.get('model') !== 'gpt-transcribe') return createError(404, 'The model does not exist', 'model_not_found');
  if (form.get('response_format') !== 'json' || form.has('language')) return createError(400, 'Unsupported parameter');
  const audio = Buffer.from(await form.get('file').arrayBuffer());
  if (!form.get('file').name.endsWith('.wav') || audio.toString('latin1', 0, 4) !== 'RIFF') return createError(400, 'Invalid file format');
  if (isBusy) {
    isBusy = false;
    return createError(429, 'Rate limit reached', 'rate_limit_exceeded');
  }
  const seconds = audio.length / 32_000;
  uploads.push(seconds);
  return [200, { text: seconds > 2 ? 'A long remark.' : 'A short | one.' }];
}

const server = http.createServer(async (request, response) => {
  const isUpload = request.method === 'POST' && request.url === '/v1/audio/transcriptions';
  const [status, body] = isUpload ? await handleTranscription(request) : [request.url.startsWith('/missing') ? 404 : 200, uploads];
  response.writeHead(status, { 'content-type': 'application/json', 'retry-after-ms': 1 }).end(JSON.stringify(body));
});
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
