// Usage: node reset.mjs ORIGIN. Restores the tiddlers of wiki/tiddlers/seed.json and deletes those that tests created.

import seedTiddlers from './wiki/tiddlers/seed.json' with { type: 'json' };

async function sendRequest(method, path, body) {
  const response = await fetch(`${process.argv[2]}/${path}`, { method, body, headers: { 'X-Requested-With': 'TiddlyWiki' } });
  if (!response.ok) throw new Error(`${method} ${path} returned status ${response.status}`);
  return response;
}

// The list omits system tiddlers.
const listedTiddlers = await (await sendRequest('GET', 'recipes/default/tiddlers.json')).json();
for (const { title } of [...listedTiddlers, { title: '$:/StoryList' }]) await sendRequest('DELETE', `bags/default/tiddlers/${encodeURIComponent(title)}`);
for (const tiddler of seedTiddlers) await sendRequest('PUT', `recipes/default/tiddlers/${encodeURIComponent(tiddler.title)}`, JSON.stringify(tiddler));
