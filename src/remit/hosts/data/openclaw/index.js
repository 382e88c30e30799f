// remit's plugin for OpenClaw. `remit protect` wrote this file, and `remit unprotect` removes it.

import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const REPAIR = "Ask the user to run `remit doctor --repair` in a terminal.";
const MOST_REMEMBERED = 4096;
// Longer than any hook. Each has a limit of its own, which `remit protect` can change without a restart.
const TIMEOUT_MS = 3_700_000;

// OpenClaw can load a plugin more than once in a process.
const memory = (globalThis[Symbol.for("remit.plugin")] ??= {
  folders: new Map(), // By session id.
  sessions: new Map(), // By session key. A sub-agent's leads to the session that began it.
  calls: new Map(), // Each call that was let through, until its result has been screened.
});

function keep(table, key, value) {
  table.delete(key);
  table.set(key, value);
  if (table.size > MOST_REMEMBERED) table.delete(table.keys().next().value);
}

const isSubagent = (ctx) => Boolean(ctx.sessionKey?.includes(":subagent:"));
const callKey = (event, ctx) => `${ctx.runId} ${event.toolCallId}`;

async function sessionOf(ctx) {
  if (!isSubagent(ctx)) {
    keep(memory.sessions, ctx.sessionKey, ctx.sessionId ?? ctx.sessionKey);
  }
  // A sub-agent can start before OpenClaw has said whose it is.
  for (let tries = 0; tries < 20 && !memory.sessions.has(ctx.sessionKey); tries++) await sleep(100);
  return memory.sessions.get(ctx.sessionKey) ?? ctx.sessionId ?? ctx.sessionKey;
}

function run(name, payload, signal) {
  const hook = JSON.parse(readFileSync(new URL("./hooks.json", import.meta.url), "utf8"))[name];
  const options = { timeout: hook.seconds * 1000, maxBuffer: 64 << 20, signal };
  return new Promise((resolve, reject) => {
    const child = execFile("/bin/sh", ["-c", hook.command], options, (error, stdout, stderr) => {
      if (error && !stderr) return reject(error);
      try {
        resolve(stdout && !error ? JSON.parse(stdout) : { reason: stderr.trim() });
      } catch (junk) {
        reject(junk);
      }
    });
    child.stdin.on("error", () => {}); // A hook that exits early is dealt with above.
    child.stdin.end(JSON.stringify({ hook_event_name: name, ...payload }));
  });
}

export default {
  id: "remit",
  name: "remit",
  register(api) {
    async function ask(name, ctx, fields, signal) {
      const cwd =
        ctx.workspaceDir ??
        memory.folders.get(ctx.sessionId) ??
        api.runtime.agent.resolveAgentWorkspaceDir(api.config, ctx.agentId);
      return run(name, { session_id: await sessionOf(ctx), cwd, ...fields }, signal);
    }

    async function prompted(event, ctx) {
      const isKnown = memory.folders.has(ctx.sessionId);
      if (ctx.workspaceDir) keep(memory.folders, ctx.sessionId, ctx.workspaceDir);
      if (!isKnown && (await sessionOf(ctx)) === ctx.sessionId) {
        const hasHistory = isSubagent(ctx) || event.messages?.some((message) => message.role === "assistant");
        await ask("SessionStart", ctx, { source: hasHistory ? "resume" : "startup" });
      }
      // A scheduled prompt was approved when it was scheduled.
      const isUsers = ctx.trigger === "cron" || (ctx.trigger === "user" && event.senderIsOwner === true);
      const source = isSubagent(ctx) || ctx.trigger === "heartbeat" ? "agent" : isUsers ? "user" : "outsider";
      await ask("UserPromptSubmit", ctx, { prompt: event.prompt, source });
    }

    async function before(event, ctx) {
      try {
        // In code mode, `exec` takes a script whose own calls come through here one by one.
        const tool = (event.toolKind ?? ctx.toolKind) === "code_mode_exec" ? "code_mode_exec" : event.toolName;
        const call = { tool_name: tool, tool_input: event.params ?? {}, tool_use_id: event.toolCallId };
        const reply = await ask("PreToolUse", ctx, call, ctx.abortSignal);
        if (reply.allow !== true) {
          return { block: true, blockReason: reply.reason || `remit denied this call, because its hook gave no answer. ${REPAIR}` };
        }
        if (reply.notice) api.logger?.warn(reply.notice);
        keep(memory.calls, callKey(event, ctx), { call: { ...call, tool_input: reply.arguments ?? call.tool_input }, ctx });
        return reply.arguments ? { params: reply.arguments } : undefined;
      } catch (error) {
        return { block: true, blockReason: `remit denied this call, because its plugin failed (${error?.code ?? error?.name}). ${REPAIR}` };
      }
    }

    // Both events can report one call, in either order, and both report the calls that were blocked.
    function observe(event, ctx) {
      const known = memory.calls.get(callKey(event, ctx));
      if (!known) return undefined;
      const content = event.result?.content?.filter?.((block) => block.type === "text") ?? event.result;
      const fields = { ...known.call, tool_response: content, error: event.error };
      return (known.reply ??= ask("PostToolUse", known.ctx, fields).catch(() => ({})));
    }

    // OpenClaw does not wait for `after_tool_call`, and the next call must not be judged before this result is known.
    let observing = Promise.resolve();
    const options = { timeoutMs: TIMEOUT_MS };
    api.on("before_agent_run", (event, ctx) => prompted(event, ctx).catch(() => {}), options);
    api.on("before_tool_call", (event, ctx) => observing.then(() => before(event, ctx)), options);
    api.on("after_tool_call", (event, ctx) => void (observing = Promise.all([observing, observe(event, ctx)]).then(() => {})), options);
    api.on("subagent_spawned", (event, ctx) => {
      const parent = memory.sessions.get(ctx.requesterSessionKey);
      if (parent) keep(memory.sessions, event.childSessionKey, parent);
    });
    api.registerAgentToolResultMiddleware?.(
      async (event, ctx) => {
        const reply = await observe(event, ctx);
        return reply?.result ? { result: { content: reply.result, details: {} } } : undefined;
      },
      { runtimes: ["openclaw"] },
    );
  },
};
