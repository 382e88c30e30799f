// These join the project's own policies when the shell's assistant runs. A `forbid` of the project's still wins.
permit (principal == Agent::"symbi:remit_shell", action in [Action::"respond", Action::"tool_call::draft"], resource);

permit (principal == Agent::"symbi:remit_shell", action == Action::"tool_call::read_file", resource)
when {
    context.tool_input.path like "agents/*.symbi" || context.tool_input.path like "agents/*.dsl" ||
    context.tool_input.path like "agents/*.md" || context.tool_input.path like "tools/*.clad.toml" ||
    context.tool_input.path like "policies/*.cedar"
};
