const util = require('node:util');

// The old release calls functions that Node.js has since removed.
Object.assign(util, { log: console.log, isArray: Array.isArray, isDate: util.types.isDate, isRegExp: util.types.isRegExp, isError: Error.isError });

module.exports = {
  uiHost: '127.0.0.1',
  flowFile: 'flows.json',
  credentialSecret: false,
  telemetry: { enabled: false, updateNotification: false },
  externalModules: { autoInstall: false },
  editorTheme: { tours: false, palette: { catalogues: [] }, projects: { enabled: false } },
};
