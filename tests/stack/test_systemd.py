import subprocess

from tests.support.stack import run_cli


def test_systemd_accepts_the_unit_for_an_awkward_folder(tmp_path):
    folder = tmp_path / '100% "my" $stack'
    run_cli("init", "--dir", folder)
    run_cli("systemd", "--dir", folder, "--output", unit := tmp_path / "dropless.service")
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    complaints = [line for line in verified.stderr.splitlines() if "dropless" in line]
    assert (verified.returncode, complaints) == (0, [])
    assert f'"up" "--dir" "{tmp_path}/100%% \\"my\\" $stack"' in unit.read_text()
