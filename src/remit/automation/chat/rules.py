"""What a `channel` block means: where it applies, who may ask for which agent, and what data may pass."""

from collections.abc import Sequence

from remit.agents.language.blocks import Channel, PolicyBlock
from remit.agents.language.errors import quoted
from remit.automation.chat.classifying import Classification, Screened
from remit.automation.chat.conditions import Asking, Rule, RuleReader, folded, is_in, needs_name
from remit.automation.chat.platform import Heard
from remit.core.errors import RemitError

__all__ = ["ChannelRules", "Screened"]

_NO_BLOCK = Channel("", 0, "", None, (), None, None, None, default_deny=False, policies=(), data_classification={})


class ChannelRules:
    """With no block, it covers everything, refuses nobody, and masks only sure secrets."""

    def __init__(self, block: Channel | None) -> None:
        self._block = block = block or _NO_BLOCK
        self._places = [*filter(None, [block.workspace]), *block.channels]
        self._policies = [(each.name, self._read(each)) for each in block.policies]
        try:
            self._classification = Classification(block.dlp_profile, block.data_classification)
            if block.platform.lower() == "teams" and (name := next(filter(needs_name, self._places), None)):
                raise RemitError(f"Teams cannot be asked for {quoted(name)} by name", "Write its id.")
        except RemitError as error:
            problem = f"In the channel {quoted(block.name)} on line {block.line}, {error.problem}"
            raise RemitError(problem, error.remedy) from None

    def _read(self, policy: PolicyBlock) -> list[Rule]:
        if not policy.node.children:
            problem = f"the policy {quoted(policy.name)} has no rules"
            raise policy.document.error(policy.node.start, problem, "Delete it, or add a rule.")
        reader = RuleReader(policy)
        # Everything has a receipt, so an `audit` rule is always met.
        rules = [reader.rule(each) for each in policy.node.children if each.text != "audit"]
        self._places += reader.channels
        return rules

    def covers(self, heard: Heard) -> bool:
        workspace, channels = self._block.workspace, self._block.channels
        if workspace and folded(workspace) not in map(folded, heard.workspaces):
            return False
        return not channels or any(is_in(heard, each) for each in channels)

    def refusal(self, agent: str, user: str, roles: Sequence[str], heard: Heard) -> str | None:
        """Return why not. `agent` is the name that it is declared with, and not its file's."""
        asking, is_allowed, name = Asking(user, roles, heard), False, quoted(agent)
        for policy, rules in self._policies:
            answers = [
                (each, each.test(asking)) for each in rules if each.agents is None or agent.lower() in each.agents
            ]
            for rule, answer in answers:
                if not rule.allows and answer is not False:
                    unknown = "" if answer else ", since this channel's name is not known"
                    return f"The rule on line {rule.line} of the policy `{policy}` denies {name}{unknown}"
            if any(each.allows for each in rules) and not (is_allowed := any(answer for _, answer in answers)):
                return f"No rule of the policy `{policy}` lets you use {name} here"
        if self._block.default_deny and not is_allowed:
            return f"The channel `{self._block.name}` denies by default, and no rule allows {name}"
        return None

    def screen(self, text: str) -> Screened:
        return self._classification.screen(text)
