"""What stops a start gets one message, which names the cause and the fix."""

import socket

import pytest

from harness import consume, create_topic, end_offsets
from harness.connectors import bookmark_source

FREE_PORTS = {"--listen": "127.0.0.1:0", "--http": "127.0.0.1:0"}


def serve(amphour, *args, **flags):
    flags = {**FREE_PORTS, **{f"--{name}": value for name, value in flags.items()}}
    return amphour.run("serve", *args, *(f"{flag}={value}" for flag, value in flags.items()))


def assert_one_message(process, status, *phrases):
    assert (process.status, process.stdout) == (status, "")
    assert process.stderr.startswith("error: ")
    assert process.stderr.count("error: ") == 1
    for phrase in phrases:
        assert process.stderr.count(phrase) == 1, phrase


@pytest.mark.parametrize("flag", ["listen", "http"])
def test_busy_port(amphour, flag):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        address = f"127.0.0.1:{squatter.getsockname()[1]}"
        process = serve(amphour, **{flag: address})
    assert_one_message(process, 1, address, "in use", f"choose another with --{flag}")


def test_locked_data_directory_is_left_to_its_owner(amphour):
    owner = amphour.serve()
    process = serve(amphour, "--data-dir", owner.data_dir)
    assert_one_message(process, 1, str(owner.data_dir), "its lock", "use another data directory")

    create_topic(owner.kafka, "still-serving")
    assert end_offsets(owner.kafka, "still-serving") == [0]


def test_connector_file_that_is_not_json(amphour, tmp_path):
    path = tmp_path / "source.json"
    path.write_text('{"name": "source",\n "config": {"uri": "tcp://127.0.0.1:1/amps/json",}}')
    assert_one_message(serve(amphour, path), 2, f"{path}:2", "not JSON", "not after the last")


def test_connector_file_that_lacks_a_setting(amphour):
    config = bookmark_source("tcp://127.0.0.1:1/amps/json")
    del config["ampsTopic"]
    path = amphour.connector_file("source", config)
    assert_one_message(serve(amphour, path), 2, str(path), "ampsTopic: is required", "set it to")


def test_connector_file_that_is_missing(amphour):
    assert_one_message(
        serve(amphour, "typo.json"), 2, "typo.json", "No such file", "check its path"
    )


def test_wrong_amps_password_fails_the_connector_and_the_right_one_works(amphour, tmp_path):
    users = tmp_path / "users.toml"
    users.write_text('[users]\nops = "right-secret"\n')
    amps = amphour.amps_sim("--config", users)
    with amps.publisher(user_id="ops", pw="right-secret") as publisher:
        publisher.publish("SourceTest", [b"hello"])

    def serve_with(password):
        uri = amps.uri.replace("tcp://", f"tcp://ops:{password}@")
        return amphour.serve(amphour.connector_file("source", bookmark_source(uri)))

    broker = serve_with("wrong-secret")
    broker.process.wait_until(lambda: "auth failure" in broker.process.stderr, "the refusal")
    assert end_offsets(broker.kafka, "SourceTest") == [], "the broker still answers"
    broker.stop()
    log = broker.process.stderr
    [message] = [line for line in log.splitlines() if "auth failure" in line]
    assert f"127.0.0.1:{amps.port}" in message
    assert "check the user and password" in message
    assert "secret" not in log

    [record] = consume(serve_with("right-secret").kafka, "SourceTest", 1)
    assert record.value == b"hello"
