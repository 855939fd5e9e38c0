import pytest

from blueclaw.agent.skills import Skill, find_skills, listing
from tests.support.model_server import Say, call, sh

USUAL = "---\nname: release\ndescription: Cut a release, when asked\n---\n# Steps\nTag $ARGUMENTS first.\n"


def write_skill(folder, text=USUAL, name="release", **how):
    (folder / name).mkdir(parents=True)
    (folder / name / "SKILL.md").write_text(text, **how)
    return folder / name


def test_only_the_description_is_sent_until_the_skill_is_used(world):
    world.configure(context={"mask_after": 1})
    folder = write_skill(world.home / ".agents/skills", USUAL + "More. " * 4000)
    (folder / "tag.sh").write_text("echo tagged")
    run = world.turn(call("skill", name="release"), sh(f"sh {folder}/tag.sh"), *[sh("seq 1500")] * 9)
    first, *_, last = world.server.turns
    assert "- release: Cut a release, when asked" in first.system and "Steps" not in str(first.body)
    assert run.steps[1].output == "tagged\n"
    assert last.results[0].count("More.") == 4000 and "masked" in last.results[2]


def test_without_skills_the_prompt_has_no_trace_of_them(world):
    world.turn(Say("Hi."))
    assert "skill" not in str(world.server.seen[0].body).lower().replace(str(world.root).lower(), "")


@pytest.mark.parametrize(
    ("text", "how"),
    [
        (USUAL, {"encoding": "utf-8-sig", "newline": "\r\n"}),
        (USUAL.replace("description: ", "description: >-\n  ").replace(", when", ",\n  when"), {}),
        (USUAL.replace("name: release", "name: 'release'\nmetadata: {version: 1.0}"), {}),
        (USUAL.replace("name: release", "argument-hint: [a] [b]\nwhen: this: that"), {}),
        ("# Cut a release, when asked\n\nTag $ARGUMENTS first.", {}),
    ],
)
def test_files_as_people_save_them(tmp_path, text, how):
    write_skill(tmp_path / ".claude/skills", text, **how)
    (skill,) = find_skills([tmp_path])
    assert listing([skill]) == "- release: Cut a release, when asked"
    assert skill.text("v2").endswith("\nTag v2 first.")


def test_the_projects_skill_wins_and_one_may_be_for_the_user_alone(world):
    write_skill(world.home / ".claude/skills")
    write_skill(world.project / ".agents/skills", USUAL.replace("---\n#", "disable-model-invocation: true\n---\n#"))
    skills = find_skills([world.project], users_too=True)
    assert ([skill.folder.is_relative_to(world.project) for skill in skills], listing(skills)) == ([True], "")


def test_a_projects_link_cannot_open_another_folder(world):
    elsewhere, warned = write_skill(world.home / "private"), []
    (world.project / ".claude/skills").mkdir(parents=True)
    (world.project / ".claude/skills/release").symlink_to(elsewhere)
    assert (find_skills([world.project], warn=warned.append), len(warned)) == ([], 1)


def test_a_skill_written_for_claude_code_gets_its_arguments_and_folder(tmp_path):
    skill = Skill("fix", "Fix", "${CLAUDE_SKILL_DIR}/fix $0 $ARGUMENTS[1] $2, from $ARGUMENTS", tmp_path)
    assert skill.text('"a $1" b').endswith(f'{tmp_path}/fix a $1 b $2, from "a $1" b')
    assert skill.text("don't").endswith("fix don't $ARGUMENTS[1] $2, from don't")
