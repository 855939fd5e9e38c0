import os

from blueclaw.agent.copying import copy_folder


def test_a_copy_keeps_modes_mends_links_and_leaves_out_what_it_is_told(tmp_path):
    source, target, outside = tmp_path / "source", tmp_path / "target", tmp_path / "outside"
    for name in ("-run", "a/keep", "a/secret", "env/pyvenv.cfg", "env/bin/tool"):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(f"{source}/x {source}-other")
    (source / "-run").chmod(0o750)
    outside.write_text(str(source))
    (source / "inner").symlink_to(source / "a/keep")
    (source / "env/bin/outer").symlink_to(outside)
    copy_folder(source, target, leave_out={source / "a/secret"})
    assert (os.listdir(target / "a"), (target / "-run").stat().st_mode & 0o777) == (["keep"], 0o750)
    assert (os.readlink(target / "inner"), os.readlink(target / "env/bin/outer")) == (f"{target}/a/keep", str(outside))
    assert (target / "env/bin/tool").read_text() == f"{target}/x {source}-other"
    assert (outside.read_text(), (target / "a/keep").read_text()) == (str(source), f"{source}/x {source}-other")
