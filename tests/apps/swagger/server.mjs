import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';

const [dist, port] = process.argv.slice(2);
const responses = { 200: { description: 'Done' } };
const id = { name: 'id', in: 'path', required: true, schema: { type: 'integer' } };
const book = { content: { 'application/json': { schema: { $ref: '#/components/schemas/Book' } } } };
const api = {
  openapi: '3.0.0',
  info: { title: 'Library', version: '1.0' },
  paths: {
    '/books': {
      get: { tags: ['books'], operationId: 'listBooks', summary: 'List books', parameters: [{ name: 'author', in: 'query', schema: { type: 'string' } }], responses },
      post: { tags: ['books'], operationId: 'addBook', summary: 'Add a book', requestBody: book, responses },
    },
    '/books/{id}': {
      get: { tags: ['books'], operationId: 'getBook', summary: 'Find a book', parameters: [id], responses },
      delete: { tags: ['books'], operationId: 'deleteBook', summary: 'Delete a book', parameters: [id], security: [{ key: [] }], responses },
    },
    '/members': { get: { tags: ['members'], operationId: 'listMembers', summary: 'List members', security: [{ key: [] }], responses } },
  },
  components: {
    schemas: { Book: { type: 'object', properties: { title: { type: 'string' }, pages: { type: 'integer' } } } },
    securitySchemes: { key: { type: 'apiKey', in: 'header', name: 'X-Key' } },
  },
};
const page = `<!doctype html><meta charset="utf-8"><title>Library</title><link rel="stylesheet" href="/swagger-ui.css"><div id="ui"></div>
<script src="/swagger-ui-bundle.js"></script><script>SwaggerUIBundle({ url: '/api.json', dom_id: '#ui', filter: true, validatorUrl: null })</script>`;

createServer((request, response) => {
  const sendResponse = (type, body) => response.writeHead(200, { 'content-type': `${type}; charset=utf-8` }).end(body);
  if (request.url === '/') sendResponse('text/html', page);
  else if (request.url === '/api.json') sendResponse('application/json', JSON.stringify(api));
  else if (request.url === '/swagger-ui.css') sendResponse('text/css', readFileSync(dist + request.url));
  else if (request.url === '/swagger-ui-bundle.js') sendResponse('text/javascript', readFileSync(dist + request.url));
  else sendResponse('application/json', JSON.stringify({ answered: `${request.method} ${request.url}`, key: request.headers['x-key'] }));
}).listen(Number(port), '127.0.0.1');
