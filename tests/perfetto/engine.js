// Usage: node engine.js FOLDER <requests >replies
// Runs the WebAssembly build of Perfetto's trace processor, which expects to be a web worker.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const read = (name) => fs.readFileSync(path.join(process.argv[2], name));
const worker = {
  console: { log() {}, warn: console.error, error: console.error },
  location: { href: "worker" },
  WorkerGlobalScope: class {},
  XMLHttpRequest: class {
    open(_method, name) {
      this.response = new Uint8Array(read(name)).buffer;
    }
    send() {}
  },
  crypto: require("crypto").webcrypto,
  ...{ performance, setTimeout, TextDecoder, Uint8Array },
};
worker.self = worker;
vm.runInNewContext(read("engine_bundle.js").toString(), worker);

const port = { postMessage: (reply) => process.stdout.write(reply) };
worker.onmessage({ data: port });
setTimeout(() => port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) }));
