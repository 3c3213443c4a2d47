"""What a run records of its leaders, and what the report says of it."""

import html
import re
import shutil
import sys
from pathlib import Path

import pytest
from recordings import RENDERED, TIC_TAC_TOE, pixel, recordings, run

from rlsweep.results.clips import Clip
from rlsweep.sweep import clips

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """A busy machine must not thin or cut these clips."""
    monkeypatch.setattr(clips, "EPISODE_S", 60.0)


def section(folder):
    return re.search(r'(?s)<section id="clips">.*?</section>', page(folder))[0]


def page(folder):
    return (folder / "report.html").read_text()


def said(folder):
    return html.unescape(re.sub(r"(?s)<script.*?</script>|<.*?>", "", section(folder)))


def final_returns(results):
    rows = results.evaluations
    return sorted(rows[rows["kind"] == "final"]["episode_return"])


@pytest.mark.parametrize(
    "kind",
    [{}, {"env": f"{RENDERED}:vector"}, {"env_python": sys.executable}],
    ids=["single", "vector", "env_python"],
)
def test_the_clips_are_the_median_and_the_worst_final_episode(tmp_path, monkeypatch, capfd, kind):
    monkeypatch.setenv("DISPLAY", ":99")  # The env's render refuses one.
    returns = final_returns(run(tmp_path, **kind))
    [found] = recordings(tmp_path)
    for name, luck in {"leader": returns[2], "random": returns[2], "worst": returns[0]}.items():
        clip = found.clips[name]
        assert [pixel(frame) for frame in clip.frames.values()] == [(t, luck, 0) for t in range(7)]
        assert (clip.episode_return, clip.repeated) == (luck, True)
    assert f"Return {returns[0]:g} in 6 steps." in said(tmp_path) and "seed 0" in said(tmp_path)
    assert "drawing" not in "".join(capfd.readouterr())


def test_a_rerun_records_only_for_a_new_leader_or_a_new_render(tmp_path, monkeypatch):
    source, out = Path(shutil.copy(RENDERED, tmp_path)), tmp_path / "out"
    env = {"env": f"{source}:Counter"}
    run(out, **env)
    first = section(out)
    with monkeypatch.context() as patch:
        patch.setattr(clips, "_record", None)
        run(out, **env)
    assert section(out) == first
    source.write_text(source.read_text().replace("self.luck, 0]", "self.luck, 9]"))
    run(out, **env)
    assert pixel(recordings(out)[0].clips["leader"].frames[0])[2] == 9
    results = run(out, **env, seeds=[1, 2])
    best = results.trials.sort_values("final_return").iloc[-1]
    assert f"seed {best['seed']}, the best of 2" in said(out)


def test_another_leader_gets_no_clip_of_this_one(tmp_path):
    results = run(tmp_path, sweep={"env_config.length": [4, 6]}, same_reward=True)
    lowest = results.table(rank_by="-final_return")["variant"][0]
    assert "<clip-player" in section(tmp_path) and lowest not in said(tmp_path)
    results.report(rank_by="-final_return")
    assert "<clip-player" not in section(tmp_path)
    assert f'There is no clip of "{lowest}"' in said(tmp_path)


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ("raises", "ValueError: </script>"),
        ("package", "No module named 'a_painter'"),
        ("crashes", "crashed the interpreter"),
        ("hangs", "render"),
        ("nothing", "does not render pictures"),
    ],
)
def test_a_faulty_render_costs_only_the_clip(tmp_path, monkeypatch, fault, why):
    monkeypatch.setattr(clips, "CALL_S", 2.0 if fault == "hangs" else 60.0)
    modes = {"modes": ["rgb_array"], "fault": fault}
    assert list(run(tmp_path, env_config=modes).trials["status"]) == ["finished"]
    [found] = recordings(tmp_path)
    assert why in found.problem and "\n" not in found.problem
    assert f"There is no clip. {found.problem}" in said(tmp_path)
    assert len(found.trace.actions["action"]) == 6 and "<img src=x" not in page(tmp_path)
    assert found.try_again == (fault != "hangs")


def test_a_process_that_outlasts_all_patience_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(clips, "PATIENCE_S", 0.5)
    run(tmp_path, env_config={"fault": "hangs"})
    assert "took more than 0.5 s" in said(tmp_path)


def test_installing_the_missing_package_brings_the_clip(tmp_path, monkeypatch):
    run(out := tmp_path / "out", env_config={"fault": "package"})
    (tmp_path / "a_painter.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    run(out, env_config={"fault": "package"})
    assert "<clip-player" in section(out) and "no clip" not in said(out)


def test_text_stands_in_for_pictures_that_fail(tmp_path):
    run(tmp_path, env_config={"fault": "package", "modes": ["human", "ansi", "rgb_array"]})
    assert "step 6" in recordings(tmp_path)[0].clips["leader"].frames[6]
    assert "hunter2" not in section(tmp_path)


def test_with_no_render_one_episode_is_traced_and_no_process_started(tmp_path, monkeypatch):
    monkeypatch.setattr(clips, "results_apart", None)
    median = final_returns(run(tmp_path, env_config={"modes": ["human"]}))[2]
    trace = recordings(tmp_path)[0].trace
    assert trace.rewards == {"reward": {1: 0, 2: 0, 3: 0, 4: 0, 5: 0, 6: median}}
    assert set(trace.actions["action"].values()) <= {5, 6} and len(trace.actions["action"]) == 6
    assert "The env does not render." in said(tmp_path)


def test_each_role_is_traced_in_its_own_actions(tmp_path):
    run(tmp_path, env=f"{RENDERED.with_name('games.py')}:Unlike")
    trace = recordings(tmp_path)[0].trace
    assert set(trace.actions) == {"pilot[0]", "pilot[1]", "gunner"}
    assert trace.actions["gunner"] == trace.rewards["gunner"]
    steering = [trace.actions[f"pilot[{n}]"][3] for n in (0, 1)]
    assert trace.rewards["pilot"][3] == pytest.approx(sum(steering))


def test_a_game_shows_every_move_of_both_sides(tmp_path):
    run(tmp_path, env=TIC_TAC_TOE)
    found = recordings(tmp_path)[0].clips
    for clip in found.values():
        empty = [frame.count(".") for frame in clip.frames.values()]
        assert empty == list(range(9, 8 - clip.episode_length, -1)) and clip.repeated
    assert found["leader"].side == found["random"].side
    assert f"as {found['leader'].side}: {found['leader'].outcome}." in said(tmp_path)


def test_an_episode_that_the_env_does_not_repeat_is_not_passed_off(tmp_path):
    worst = final_returns(run(tmp_path, env_config={"fault": "draws"}))[0]
    assert f"did not repeat the scored episode, which returned {worst:g}." in said(tmp_path)


def test_a_file_that_only_the_render_reads_does_not_count_for_the_trials(tmp_path):
    env = {"env": f"{shutil.copy(RENDERED, tmp_path)}:Counter", "env_config": {"fault": "reads"}}
    (tmp_path / "sprite.txt").write_text("old")
    before = run(out := tmp_path / "out", **env).trials["trial"]
    assert recordings(out)[0].clips
    (tmp_path / "sprite.txt").write_text("new")
    assert list(run(out, **env).trials["trial"]) == list(before)


def test_long_episodes_of_noise_on_several_envs_fit_two_megabytes(tmp_path):
    evaluation = {"every": 32, "episodes": 1, "final_episodes": 2}
    sweep = {"env_config.length": [20, 21]}
    run(tmp_path, env_config={"fault": "noise"}, sweep=sweep, evaluation=evaluation)
    assert 1_000_000 < len(section(tmp_path).encode()) < 2_000_000
    assert section(tmp_path).count("<clip-player") == 4 and "Thinned to" in said(tmp_path)


def test_a_long_episode_is_thinned_up_to_its_end(tmp_path):
    run(tmp_path, env_config={"length": 303}, evaluation=False, steps=640)
    found = recordings(tmp_path)[0].clips
    steps = list(found["leader"].frames)
    assert (steps[0], steps[-1]) == (0, 303) and 50 < len(steps) <= 101 and "worst" not in found
    assert f"Thinned to {len(steps)} frames." in said(tmp_path)


def test_a_slow_episode_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(clips, "EPISODE_S", 0.3)
    worst = final_returns(run(tmp_path, env_config={"fault": "slow", "length": 50}))[0]
    assert f"since the env is slow. The whole episode returned {worst:g}." in said(tmp_path)


def test_a_damaged_recording_costs_no_report_and_is_made_again(tmp_path):
    results = run(tmp_path)
    [file] = (tmp_path / "clips").iterdir()
    file.write_text('{"clips": {"leader": {"frames": {}}}}')
    results.report()
    assert "There is no clip of" in said(tmp_path)
    run(tmp_path)
    assert "<clip-player" in section(tmp_path)


def test_thinning_counts_equal_frames_once_and_keeps_both_ends():
    clip = Clip(episode_length=9, frames={step: str(step) * 10 for step in range(10)})
    assert list(clip.thinned(40).frames) == [0, 3, 6, 9] and clip.thinned(100) == clip
    still = Clip(episode_length=9, frames=dict.fromkeys(range(10), "x" * 10))
    assert still.thinned(10) == still


def test_colour_hides_no_secret_and_is_otherwise_kept():
    assert clips._masked_frame("api_key=\x1b[1mhunter2hunter2\x1b[0m") == "api_key=***"
    assert clips._masked_frame("\x1b[41mX\x1b[0m api_key=hunter2") == "\x1b[41mX\x1b[0m api_key=***"
