#!/usr/bin/env node
require('../dist/package/binary').launchExecutable(process.argv.slice(2));
