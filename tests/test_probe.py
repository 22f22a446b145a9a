"""`amphour connectors probe`."""

from pathlib import Path

from harness import Amphour, free_port


def connector(amphour: Amphour, uri: str, **settings: str) -> Path:
    required = {"connector.class": "AMPSKafkaSource", "clientName": "desk", "ampsTopic": "work"}
    return amphour.connector_file("probed", {**required, "uri": uri, **settings})


def test_it_disturbs_neither_the_queue_nor_the_running_connector(
    amphour: Amphour, tmp_path: Path
) -> None:
    config, trace = tmp_path / "sim.toml", tmp_path / "trace.txt"
    config.write_text('[users]\nops = "hunter2"\n[[topic]]\nname = "work"\nqueue = {}\n')
    sim = amphour.amps_sim(f"--config={config}", "--orders=work", "--count=20")
    file = connector(amphour, sim.uri.replace("//", "//ops:hunter2@"), isQueue="y")
    with sim.publisher("desk_0", user_id="ops", pw="hunter2") as running:
        before = sim.control("status")["queues"]
        probe = amphour.run("connectors", "probe", file, "--watch=0", f"--trace={trace}").succeed()
        running.command({"c": "flush"})

    status = sim.control("status")
    assert (status["queues"], status["stats"]["published"]) == (before, 20)
    assert "held  Unknown entries in a list of bookmarks are skipped" in probe.stdout
    assert " 0 did not hold" in probe.stdout
    saved = trace.read_text()
    assert saved.startswith("amphour-trace 1\n")
    assert '"t":"work"' in saved
    assert "symbol" not in saved
    assert "hunter2" not in saved + probe.stdout + probe.stderr


def test_every_server_is_probed_and_any_trouble_gives_status_1(amphour: Amphour) -> None:
    down, sim = f"tcp://127.0.0.1:{free_port()}/amps/json", amphour.amps_sim()
    file = connector(amphour, f"{down},{sim.uri}", filter="/qty >")
    probe = amphour.run("connectors", "probe", file, "--watch=0")
    assert probe.status == 1
    assert f"{down}: cannot connect" in probe.stderr
    assert "DID NOT HOLD  The server accepts this connector's filter" in probe.stdout


def test_trace_never_overwrites_another_kind_of_file(amphour: Amphour) -> None:
    file = connector(amphour, f"tcp://127.0.0.1:{free_port()}/amps/json")
    before = file.read_bytes()
    probe = amphour.run("connectors", "probe", file, f"--trace={file}")
    assert (probe.status, file.read_bytes()) == (2, before)
    assert "is not a trace" in probe.stderr
