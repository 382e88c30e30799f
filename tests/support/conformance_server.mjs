// The tools, resources and prompts that the conformance suite asks for, on the official SDK.
// Usage: node conformance_server.mjs FOLDER_OF_NODE_MODULES. With PORT set it serves HTTP, and otherwise stdio.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const sdk = (path) => createRequire(`${process.argv[2]}/`)(`@modelcontextprotocol/sdk/${path}.js`);
const types = sdk("types");
const text = (words) => ({ type: "text", text: words });
const image = { type: "image", data: "aW1hZ2U=", mimeType: "image/png" };
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Embedded" } });
const titled = [{ const: "value1", title: "First" }, { const: "value2", title: "Second" }];
const options = ["option1", "option2", "option3"];

async function elicit(extra, properties) {
  const params = { message: "Tell me", requestedSchema: { type: "object", properties } };
  return [text(JSON.stringify(await extra.sendRequest({ method: "elicitation/create", params }, types.ElicitResultSchema)))];
}

async function thrice(extra, method, params) {
  for (const step of [0, 50, 100]) {
    await extra.sendNotification({ method, params: params(step) });
    await new Promise((done) => setTimeout(done, 30));
  }
  return [text("Done")];
}

const tools = {
  test_simple_text: () => [text("Some text")],
  test_image_content: () => [image],
  test_audio_content: () => [{ type: "audio", data: "c291bmQ=", mimeType: "audio/wav" }],
  test_embedded_resource: () => [embedded("test://embedded-resource")],
  test_multiple_content_types: () => [text("Mixed"), image, embedded("test://mixed-content-resource")],
  test_error_handling: () => [text("It failed")],
  test_tool_with_logging: (extra) => thrice(extra, "notifications/message", (step) => ({ level: "info", data: `At ${step}` })),
  test_tool_with_progress: (extra) =>
    thrice(extra, "notifications/progress", (progress) => ({ progressToken: extra._meta.progressToken, progress, total: 100 })),
  test_sampling: async (extra) => {
    const params = { messages: [{ role: "user", content: text("Hello") }], maxTokens: 10 };
    return [(await extra.sendRequest({ method: "sampling/createMessage", params }, types.CreateMessageResultSchema)).content];
  },
  test_elicitation: (extra) => elicit(extra, { username: { type: "string" }, email: { type: "string" } }),
  test_elicitation_sep1034_defaults: (extra) =>
    elicit(extra, {
      name: { type: "string", default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  test_elicitation_sep1330_enums: (extra) =>
    elicit(extra, {
      untitledSingle: { type: "string", enum: options },
      titledSingle: { type: "string", oneOf: titled },
      legacyEnum: { type: "string", enum: options, enumNames: ["One", "Two", "Three"] },
      untitledMulti: { type: "array", items: { type: "string", enum: options } },
      titledMulti: { type: "array", items: { anyOf: titled } },
    }),
  test_reconnection: async (extra) => {
    extra.closeSSEStream?.();
    await new Promise((done) => setTimeout(done, 100));
    return [text("Reconnected")];
  },
  json_schema_2020_12_tool: () => [text("Done")],
};
const inputSchema = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  $defs: { address: { type: "object", properties: { city: { type: "string" } } } },
  properties: { address: { $ref: "#/$defs/address" } },
  additionalProperties: false,
};
const prompts = {
  test_simple_prompt: () => text("A prompt"),
  test_prompt_with_arguments: (given) => text(`arg1='${given.arg1}', arg2='${given.arg2}'`),
  test_prompt_with_embedded_resource: (given) => embedded(given.resourceUri),
  test_prompt_with_image: () => image,
};
const handlers = {
  ListTools: () => ({ tools: Object.keys(tools).map((name) => ({ name, description: name, inputSchema })) }),
  CallTool: async ({ name }, extra) => ({ content: await tools[name](extra), isError: name === "test_error_handling" }),
  ListPrompts: () => ({ prompts: Object.keys(prompts).map((name) => ({ name, description: name })) }),
  GetPrompt: (params) => ({ messages: [{ role: "user", content: prompts[params.name](params.arguments) }] }),
  ListResources: () => ({ resources: [{ uri: "test://static-text", name: "text", description: "Text" }] }),
  ReadResource: ({ uri }) => ({
    contents: [uri.endsWith("binary") ? { uri, mimeType: "image/png", blob: image.data } : { uri, mimeType: "text/plain", text: uri }],
  }),
  Subscribe: () => ({}),
  Unsubscribe: () => ({}),
  Complete: () => ({ completion: { values: [] } }),
};

async function serve(transport) {
  const capabilities = { tools: {}, prompts: {}, resources: { subscribe: true }, logging: {}, completions: {} };
  const server = new (sdk("server/index").Server)({ name: "conformance", version: "1" }, { capabilities });
  for (const [name, handle] of Object.entries(handlers)) {
    server.setRequestHandler(types[`${name}RequestSchema`], (request, extra) => handle(request.params, extra));
  }
  await server.connect(transport);
  return transport;
}

function eventStore() {
  const events = [];
  return {
    storeEvent: async (stream, message) => String(events.push({ stream, message })),
    async replayEventsAfter(last, { send }) {
      const { stream } = events[last - 1];
      for (const [at, event] of events.entries()) {
        if (at >= last && event.stream === stream) await send(String(at + 1), event.message);
      }
      return stream;
    },
  };
}

if (process.env.PORT) {
  const sessions = new Map();
  const open = () => {
    const transport = new (sdk("server/streamableHttp").StreamableHTTPServerTransport)({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
      eventStore: eventStore(),
      retryInterval: 200,
    });
    return serve(transport);
  };
  createServer(async (request, response) => {
    if (!request.headers.host.startsWith("127.0.0.1")) return response.writeHead(403).end();
    if (request.url === "/old") return response.writeHead(307, { location: "/mcp" }).end();
    if (request.url === "/private" && request.headers.authorization !== "Bearer open") return response.writeHead(401).end("Who?");
    (sessions.get(request.headers["mcp-session-id"]) ?? (await open())).handleRequest(request, response);
  }).listen(process.env.PORT, "127.0.0.1");
} else {
  await serve(new (sdk("server/stdio").StdioServerTransport)());
}
