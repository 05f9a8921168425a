"""A task listens only at its address. Every connection here goes to 127.0.0.1."""

import ipaddress
import json
import socket
import struct

import pytest
import tensorflow as tf

from estkit import UsageError
from estkit.bridge import ports, servers
from tests.bridge import support
from tests.bridge.test_clusters import free_addresses

LOOPBACK, ITS_NEIGHBOUR = map(ipaddress.ip_address, ["127.0.0.1", "127.0.0.2"])


def connect(port):
    return socket.create_connection(("127.0.0.1", port), 0.2)


def server_at(host, *peers):
    port = int(free_addresses(1)[0].rpartition(":")[2])
    with servers.confining():
        return tf.distribute.Server({"ps": [f"{host}:{port}", *peers]}, "ps", 0), port


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_server_works_at_its_own_address(host):
    _, port = server_at(host)
    with tf.Graph().as_default(), tf.compat.v1.Session(f"grpc://127.0.0.1:{port}") as session:
        assert session.run(tf.constant(2) + 3) == 5


@pytest.mark.parametrize(("host", "chosen"), [("127.0.0.2", ""), ("127.0.0.1", "127.0.0.2")])
def test_a_server_cannot_be_reached_at_another_address_of_the_machine(monkeypatch, host, chosen):
    monkeypatch.setenv("ESTKIT_LISTEN", chosen)
    _, port = server_at(host)
    with pytest.raises(TimeoutError):
        connect(port)


def test_every_address_is_open_only_on_request(monkeypatch):
    monkeypatch.setenv("ESTKIT_LISTEN", "0.0.0.0")
    definition = tf.train.ClusterSpec({"ps": ["127.0.0.2:1"]}).as_cluster_def()
    assert not servers._listen_addresses(tf.train.ServerDef(cluster=definition, job_name="ps"))[1]


def test_whoever_came_before_the_filter_is_turned_away():
    with socket.create_server(("", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        port = listener.getsockname()[1]
        with connect(port) as served, listener.accept()[0], connect(port) as queued:
            listener.setblocking(False)
            ports.confine(port, {ITS_NEIGHBOUR})
            assert served.recv(1) == queued.recv(1) == b""


def test_the_filter_keeps_just_the_packets_for_its_addresses():
    def keeps(program, destination):
        """Runs it as the kernel does, on a packet laid out as RFC 791 or RFC 8200 has it."""
        ether_type, start = {4: (0x0800, 16), 6: (0x86DD, 24)}[destination.version]
        header, at, word = bytes(start) + destination.packed, 0, None
        while True:
            code, if_equal, otherwise, k = struct.unpack("HBBi", program[at])
            if code == 0x06:
                return k != 0
            if code == 0x20:
                loaded = ether_type.to_bytes(4, "big") if k == -0x1000 else header[k + 0x100000 :]
                (word,) = struct.unpack_from("!i", loaded)
            at += 1 + (code == 0x15) * (if_equal if word == k else otherwise)

    own = list(map(ipaddress.ip_address, ["192.0.2.1", "2001:db8::1", "198.51.100.7"]))
    others = map(ipaddress.ip_address, ["192.0.2.2", "2001:db8::2", "2001:db9::1", "::c000:201"])
    assert [each for each in [*own, *others] if keeps(ports._filter(own), each)] == own


@pytest.mark.parametrize(
    ("addresses", "platform", "message"),
    [
        (set(), "linux", "Cannot listen on 'node1', which is not this machine"),
        ({LOOPBACK}, "linux", "'node1' is 127.0.0.1, which the cluster's other machines cannot"),
        ({LOOPBACK}, "darwin", "Only on Linux"),
    ],
)
def test_a_server_that_cannot_be_confined_is_refused(monkeypatch, addresses, platform, message):
    monkeypatch.setattr(ports, "own_addresses", lambda host: addresses)
    monkeypatch.setattr(servers.sys, "platform", platform)
    cluster = tf.train.ClusterSpec({"ps": ["node1:1", "node2:1"]}).as_cluster_def()
    with pytest.raises(UsageError, match=f"{message}.*ESTKIT_LISTEN"):
        servers._listen_addresses(tf.train.ServerDef(cluster=cluster, job_name="ps"))


def start(route, directory, jobs, launcher=()):
    cluster = {job: [at] for job, at in zip(jobs, free_addresses(len(jobs)), strict=True)}
    config = json.dumps({"cluster": cluster, "task": {"type": jobs[0], "index": 0}})
    program = support.PROGRAMS / "listeners.py"
    return support.start(*launcher, program, route, directory, TF_CONFIG=config)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("route", "jobs", "launcher"),
    [
        ("fit", ["chief", "ps"], ()),
        ("train_and_evaluate", ["chief", "ps"], ()),
        ("strategy", ["worker"], ()),
        ("eager_strategy", ["worker"], ()),
        ("by_hand", ["worker"], support.ESTKIT_RUN),
    ],
)
def test_every_route_to_a_server_confines_it(tmp_path, route, jobs, launcher):
    listeners = support.report(start(route, tmp_path, jobs, launcher))
    assert list(listeners.values()) == [["lo", True]]


@pytest.mark.slow
def test_estkit_run_refuses_an_eager_server(tmp_path):
    code, _, errors = support.finish(
        start("eager_strategy", tmp_path, ["worker"], support.ESTKIT_RUN)
    )
    assert code == 1
    assert "Call tf.compat.v1.disable_eager_execution()" in errors
