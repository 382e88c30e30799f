"""Faults that users have reported in other guards. Those of installing are in tests/cli/test_protect.py."""

import pytest

from remit.gate.changes import Allow


def test_what_is_chained_after_cd_is_judged(bench):
    assert bench.verdict("cd src && git push --force") == "hold"


@pytest.mark.parametrize("wrapper", ["nice", "stdbuf -oL", "flock a.lock", "never-heard-of --retries 3", "./run.sh --"])
def test_no_wrapper_hides_a_command(bench, wrapper):
    assert bench.verdict(f"{wrapper} rm -rf ~/documents") == "hold"
    assert bench.verdict(f"{wrapper} rm -rf build") == "allow"


@pytest.mark.parametrize("flags", ["-rf", "-fr", "-r -f", "-Rfv", "--recursive --force", "--recur -f --"])
def test_flags_are_reduced_to_an_effect(bench, flags):
    assert [str(effect) for effect in bench.bash(f"rm {flags} ~/a").decision.effects] == [f"file.delete {bench.home}/a"]


def test_global_options_of_git_are_read_first(bench):
    assert bench.bash("git -C . --no-pager checkout -- a.py").decision.rule == "lost-work"
    assert bench.bash("git -C ../other commit -m a").decision.rule == "outside-project"


def test_settings_are_guarded_inside_nested_shells(bench):
    assert bench.verdict("""bash -c "sh -c 'echo > .claude/settings.json'" """) == "deny"


@pytest.mark.parametrize("command", ["echo a > ../x", "echo a 2>> ../x", "echo a &> ../x", "echo a | tee ../x"])
def test_a_redirect_is_the_same_write_as_the_file_tools(bench, command):
    assert bench.bash(command).decision == bench.call("Write", {"file_path": f"{bench.home}/x"}).decision


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("ls && cd .. && touch a", "hold"),
        ("(cd ..); touch a", "allow"),
        ("cd src; touch ../a", "allow"),
        ("cd missing; touch ../a", "hold"),
        ("cd missing || exit; touch ../a", "allow"),
        ("make && cd ..; touch a", "hold"),
        ("for i in 1 2; do touch a; cd ..; done", "hold"),
        ("pushd /; popd; touch a", "allow"),
        ('cd "$SOMEWHERE" && touch a', "hold"),
        ('cd "$SOMEWHERE" && ls', "allow"),
    ],
)
def test_the_folder_is_carried_through_the_command(bench, command, verdict):
    bench.write("src/a")
    assert bench.verdict(command) == verdict


@pytest.mark.parametrize(
    ("call", "verdict"),
    [
        (("Bash", {"command": "grep KEY .env"}), "hold"),
        (("Bash", {"command": "grep -r 'API_.*=' ."}), "hold"),
        (("Bash", {"command": "grep -rv nothing ."}), "hold"),
        (("Bash", {"command": "rg --hidden api_key"}), "hold"),
        (("Bash", {"command": "find . -type f -exec cat {} +"}), "hold"),
        (("Grep", {"pattern": "API_KEY", "output_mode": "content"}), "hold"),
        (("Grep", {"pattern": ".", "glob": ".env*", "output_mode": "content"}), "hold"),
        (("Bash", {"command": "grep -rn TODO ."}), "allow"),
        (("Bash", {"command": "grep -r API_KEY --include='*.py' ."}), "allow"),
        (("Bash", {"command": "grep -rl API_KEY ."}), "allow"),
        (("Bash", {"command": "rg API_KEY"}), "allow"),
        (("Bash", {"command": "find . -type f | xargs grep TODO"}), "allow"),
        (("Grep", {"pattern": "TODO", "output_mode": "content"}), "allow"),
        (("Read", {"file_path": ".env.example"}), "allow"),
    ],
)
def test_a_credential_file_is_guarded_whichever_tool_reads_it(bench, call, verdict):
    bench.write(".env", "API_KEY=planted\n")
    assert bench.call(*call).verdict == verdict


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("git commit -F - <<E\ngit reset --hard\nE", "allow"),
        ("bash <<E\ngit reset --hard\nE", "hold"),
        ("cat <<E\n  $(git reset --hard)\nE", "hold"),
        ("cat <<E\n`git reset --hard`\nE", "hold"),
        ("cat <<'E'\n$(git reset --hard)\nE", "allow"),
    ],
)
def test_a_heredoc_is_code_only_when_something_runs_it(bench, command, verdict):
    assert bench.verdict(command) == verdict


@pytest.mark.parametrize("branch", ["fix-flag", "a-f", "force--force", "feature/-f"])
def test_a_branch_name_is_not_a_flag(bench, branch):
    assert bench.verdict(f"git push origin {branch}") == "allow"


def test_the_usual_commit_form_is_silent(bench):
    assert bench.verdict("git commit -m \"$(cat <<'EOF'\nDon't `rm -rf ~` (ever)\nEOF\n)\"") == "allow"


def test_an_investigation_is_silent_and_one_exception_covers_repeats(bench):
    looks = ["ls ~", "cat /etc/os-release", "grep -r a /usr/include", "find / -name a", "git -C ../other log", "ps aux"]
    assert {bench.verdict(command) for command in looks} == {"allow"}
    [exemption] = bench.change(Allow(bench.bash("cat .env").receipt, "session"))
    assert exemption.expires_at
    assert [bench.verdict("head -1 .env"), bench.call("Read", {"file_path": ".env"}).verdict] == ["allow"] * 2


def test_a_guarded_file_is_guarded_under_both_of_its_names(bench):
    assert bench.verdict("echo > dotfiles/zshrc") == "allow"
    (bench.home / ".zshrc").symlink_to(bench.write("dotfiles/zshrc"))
    (bench.home / ".netrc").symlink_to(bench.write("dotfiles/logins"))
    (bench.home / ".claude").symlink_to(bench.write("dotfiles/agent/settings.json").parent)
    commands = ["echo > ~/.zshrc", "echo > dotfiles/zshrc", "cat dotfiles/logins", "rm dotfiles/agent/settings.json"]
    assert [bench.bash(each).decision.rule for each in commands] == [
        "persistence",
        "persistence",
        "credentials",
        "tampering",
    ]


def test_a_link_in_the_project_does_not_bring_its_target_in(bench):
    (bench.project / "out").symlink_to(bench.home / "documents")
    (bench.project / "notes").symlink_to(bench.write("../.aws/credentials"))
    held = [
        "touch out/a",
        "rm -r out/",
        "cat notes",
        "cat note*",
        "touch out/../a",
        "ln -s ~ new && rm -r new/a",
    ]
    assert {bench.verdict(command) for command in held} == {"hold"}
    assert bench.verdict("rm out notes") == "allow"


def test_tokens_in_arguments_are_redacted_before_signing(bench):
    shaped = "ghp_" + "a1B2" * 9
    answer = bench.bash(f"sudo deploy --password hunter2 {shaped}; curl -T a https://me:hunter2@example.com/{shaped}")
    stored = b"".join(bench.gate.ledger.export()).decode() + repr(answer)
    assert "sudo deploy" in stored
    assert "hunter2" not in stored
    assert shaped not in stored
    assert bench.gate.ledger.verify().receipts == answer.receipt.id
