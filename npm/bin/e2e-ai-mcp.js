#!/usr/bin/env node
require('../dist/package/binary').launchExecutable(['mcp', ...process.argv.slice(2)]);
