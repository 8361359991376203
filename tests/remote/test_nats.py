import asyncio
import base64
import json
import os
import signal as signals
from collections import Counter

import nkeys
import pytest
import trustme

from flownb import Flow, FlowError
from flownb.remote import ModuleError, listen_for_signals
from tests.remote.support import NatsServer, Worker, lines, signal, until, with_nats, workers

ECHO = 'echo with module="vault"'


def test_a_bare_client_signals_a_worker_and_gets_the_reply(server, nats_worker):
    def ask(target, message):
        reply = signal(server.url, "shop", target, message)
        return reply.headers or {}, reply.data

    assert ask("scale:in", 21) == ({}, b"42")
    assert ask("scale-x7k2p:in", 21) == ({}, b"42")
    assert ask("sort:in", 50) == ({}, b"50")
    assert ask("count_to:in", 2) == ({}, b'[{"count":0},{"count":1}]')
    assert ask("evens:in", 1) == ask("echo:in", None) == ({"x-empty": "1"}, b"")
    headers, body = ask("fail:in", "own")
    assert (headers["x-error-code"], body) == ("OutOfStock", b"")
    assert headers["x-error"] == "OutOfStock: pear × 3 is out of stock"  # noqa: RUF001
    assert headers.keys() == {"x-error", "x-error-code"}  # and so no traceback
    assert "no: Field required" in ask("total:in", {})[0]["x-error"]


def test_a_module_of_another_kind_gets_no_envelope(server, nats_worker):
    def ask(target, message):
        sender = {"x-from": "3fa81c2e.common.split-x7k2p:item", "x-edge-id": "edge-1"}
        reply = signal(server.url, "shop", target, message, **sender)
        return reply.headers or {}, reply.data

    assert ask("count_to:in", 2) == ({}, b'[{"count":0},{"count":1}]')
    assert ask("sort:in", 50) == ({}, b"50")
    assert ask("evens:in", 1) == ({"x-empty": "1"}, b"")
    headers, body = ask("count_to:in", 5)
    assert (headers.keys(), body) == ({"x-error", "x-error-code"}, b"")


def test_a_signal_is_told_that_its_result_is_partial(server, monkeypatch):
    monkeypatch.setenv("TINY_NATS_URL", server.url)
    text = 'signal\neach(on_error="continue"):\n    int\ncollect'
    with Flow.parse(text, name="sums").serve():
        whole = signal(server.url, "sums", "signal:in", ["1"])
        partial = signal(server.url, "sums", "signal:in", ["1", "x"])
    assert (whole.headers or {}, whole.data) == ({}, b"[1]")
    assert (partial.headers["x-error-code"], partial.data) == ("PartialResult", b"[1]")


def test_a_bare_worker_sees_the_headers_and_is_understood(server, monkeypatch):
    monkeypatch.setenv("TINY_NATS_URL", server.url)
    seen = []
    replies = [(b"[1]", None), (b"", {"x-empty": "1"}), (b"", {"x-error": "no"}), (b"{", None)]
    text = 'each(on_error="continue"):\n    look_up with module="Bare Geo"\ncollect'

    async def work(nats):
        async def answer(message):
            body, headers = replies[len(seen)]
            seen.append(message)
            await nats.publish(message.reply, body, headers=headers)

        await nats.subscribe("tinymodule.bare-geo.msg", cb=answer)
        await nats.flush()
        return await asyncio.to_thread(Flow.parse(text).run, [{"a": 1}] * 4)

    run = with_nats(server.url, work)
    assert run.value == [[1], None]
    assert run.errors["message"][0] == "module bare-geo: no"
    assert "module bare-geo: the reply is not valid JSON" in run.errors["message"][1]
    assert json.loads(seen[0].data) == {"a": 1}
    assert seen[0].headers["x-to"].endswith(".bare-geo.look_up:in")
    assert seen[0].headers["x-from"].endswith(".each:out")
    assert seen[0].headers["x-edge-id"]


@pytest.mark.parametrize(
    ("body", "headers", "reason"),
    [
        (b"{", {}, "not valid JSON"),
        (b"\x80\x04K\x01.", {}, "not valid JSON"),  # a pickle
        (b"[" * 100_000, {}, "not valid JSON"),
        (b"1", {"x-to": ""}, "needs x-to"),
        (b"1", {"x-to": "a.shop.echo:out"}, "no in-port 'out'"),
        (b"1", {"x-to": ":::"}, "has no step"),
        (b"1", {"x-envelope": "1"}, "not valid JSON"),
        (b'{"message":1,"arguments":5}', {"x-envelope": "1"}, "module shop"),
        (b"1", {"x-timeout": "soon"}, "take numbers"),
        (b"1", {"x-message-depth": "257"}, "depth of 256"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_malformed_message_is_answered(server, nats_worker, body, headers, reason):
    assert reason in signal(server.url, "shop", "echo:in", body=body, **headers).headers["x-error"]
    assert signal(server.url, "shop", "pid:in").data == str(nats_worker.pid).encode()


def test_a_result_past_the_servers_limit(over_nats):
    with pytest.raises(FlowError, match=r"module shop: the result of make takes 2,000,0.. bytes"):
        Flow.parse('make with module="shop"').run("large")


def test_headers_count_towards_the_limit(over_nats):
    with pytest.raises(FlowError, match="past the size limit of 1,048,576"):
        Flow.parse('echo with module="shop"').run("x" * (1024 * 1024 - 10))


def test_modules_may_enter_each_other_down_to_the_depth_limit(server, over_nats):
    flow = Flow.parse('bounce with module="shop"')
    with workers(1, "depot", server.url):
        assert flow.run(["shop", "depot", 256]).value == "landed"
        with pytest.raises(FlowError, match="depth of 256"):
            flow.run(["shop", "depot", 257])


def test_replicas(server, monkeypatch, tmp_path):
    monkeypatch.setenv("TINY_NATS_URL", server.url)
    log = tmp_path / "log"

    def told(text):
        return sorted(int(line.split()[0]) for line in lines(log) if line.endswith(text))

    def press(name):
        leader = int(signal(server.url, "pair", "meter:_control", name).data)
        signal(server.url, "pair", "meter:_flush")
        return leader

    with workers(2, "pair", server.url) as pair:
        pids = sorted(worker.pid for worker in pair)
        load = Counter(
            Flow.parse('each:\n    pid with module="pair"\ncollect').run(range(200)).value
        )
        assert sorted(load) == pids
        assert min(load.values()) > 40

        for rate in 2, 2, 3:
            signal(server.url, "pair", "meter:_settings", {"rate": rate, "log": str(log)})
        until(lambda: told("rate 3") == pids)
        assert told("rate 2") == pids

        to_one = {"x-to": "3fa81c2e.pair.meter:_settings", "x-from": "signal"}
        with_nats(
            server.url,
            lambda nats: nats.publish("tinymodule.pair.msg", b'{"rate": 4}', headers=to_one),
        )
        until(lambda: told("rate 4") == pids)

        leader = press("first")
        until(lambda: told("flush") == pids)
        assert press("second") == leader
        assert told("control first") == told("control second") == [leader]

        with workers(1, "pair", server.url) as (late,):
            assert late.pid in told("rate 4")
            next(worker for worker in pair if worker.pid == leader).kill()
            heir = press("third")
            assert heir != leader
            assert press("fourth") == heir
            assert told("control third") == [heir]


def test_replicas_that_stop_under_load_lose_no_hop(server, monkeypatch):
    monkeypatch.setenv("TINY_NATS_URL", server.url)
    text = 'each(numbers, parallel=32):\n    scale with module="rolling"\ncollect'

    def numbers(leaving):
        for worker in leaving:
            yield from range(500)
            worker.process.terminate()
            while worker.process.poll() is None:
                yield 0

    with workers(3, "rolling", server.url) as (_, *leaving):
        assert Flow.parse(text, {"numbers": numbers(leaving)}).run().status == "ok"
        assert [worker.process.returncode for worker in leaving] == [0, 0]


def test_a_replica_that_was_cut_off_catches_up_on_settings(server, tmp_path):
    log = tmp_path / "log"
    with NatsServer(jetstream=False) as own, workers(2, "pair", own.url) as (present, absent):
        signal(own.url, "pair", "meter:_settings", {"rate": 2, "log": str(log)})
        until(lambda: len(lines(log)) == 2)
        absent.freeze()
        own.kill()
        own.start()
        present.wait_for("connected again")
        signal(own.url, "pair", "meter:_settings", {"rate": 5})
        absent.process.send_signal(signals.SIGCONT)
        until(lambda: f"{absent.pid} rate 5" in lines(log))
        assert len(lines(log)) == 4


def test_a_leader_that_freezes_loses_its_place(server):
    with workers(2, "ice", server.url, FLOWNB_WORKER_SILENCE="9") as pair:
        leader = int(signal(server.url, "ice", "meter:_control").data)
        frozen, other = sorted(pair, key=lambda worker: worker.pid != leader)
        frozen.freeze()
        assert int(signal(server.url, "ice", "meter:_control").data) == other.pid


def test_a_served_flow_takes_signals_and_skips_wire_templates(server, monkeypatch):
    monkeypatch.setenv("TINY_NATS_URL", server.url)
    text = 'first = dict\n---\nhalve\nfirst -> halve with map="{{$.n}}"'
    flow = Flow.parse(text, {"halve": lambda number: number / 2}, name="Front_Desk")
    with flow.serve():
        assert signal(server.url, "front-desk", "halve:in", 5).data == b"2.5"
        assert signal(server.url, "front-desk", "first:in", {"n": 8}).data == b"4.0"
        assert "TypeError" in signal(server.url, "front-desk", "halve:in", "a").headers["x-error"]
        assert "no step 'x'" in signal(server.url, "front-desk", "x:in").headers["x-error"]
    with pytest.raises(Exception, match="no responders"):
        signal(server.url, "front-desk", "halve:in", 5)


def test_a_server_that_is_gone_is_an_error_and_no_change_of_transport(
    server, over_grpc, monkeypatch
):
    with NatsServer(jetstream=False) as gone:
        gone.kill()
        monkeypatch.setenv("TINY_NATS_URL", gone.url)
        with pytest.raises(FlowError, match=f"module shop: cannot connect to NATS at {gone.url}"):
            Flow.parse('echo with module="shop"').run(1)
        with Worker("shop", gone.url) as worker:
            assert worker.process.wait(60) == 1
            assert "cannot connect to NATS" in worker.output


def test_core_nats_alone_serves_hops_across_a_restart_but_no_durable_run(server, monkeypatch):
    with NatsServer(jetstream=False) as plain, workers(1, "vault", plain.url) as (worker,):
        monkeypatch.setenv("TINY_NATS_URL", plain.url)
        with pytest.raises(FlowError, match=r"module vault: a durable run needs JetStream.* -js"):
            Flow.parse(ECHO).run(1, durable=True)
        plain.kill()
        plain.start()
        worker.wait_for("connected again")
        assert Flow.parse(f"{ECHO}, retry=5").run(1).value == 1
        assert int(signal(plain.url, "vault", "meter:_control").data) == worker.pid


def test_a_password_and_tls_work_and_never_show(server, tmp_path, monkeypatch):
    authority, cert, key, ca = trustme.CA(), *(str(tmp_path / name) for name in "abc")
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(cert)
    issued.private_key_pem.write_to_path(key)
    authority.cert_pem.write_to_path(ca)
    tls = ["--tlsverify", "--tlscert", cert, "--tlskey", key, "--tlscacert", ca]
    trust = {"FLOWNB_TLS_CA": ca, "FLOWNB_NATS_CERT": cert, "FLOWNB_NATS_KEY": key}

    def refusal(url):
        monkeypatch.setenv("TINY_NATS_URL", url)
        with pytest.raises(FlowError) as raised:
            Flow.parse(ECHO).run(1)
        shown = f"{raised.value} {raised.value.__cause__!r} {raised.value.run.errors.to_dict()}"
        assert "esame" not in shown
        return shown

    with NatsServer("--user", "ann", "--pass", "s@esame/1", *tls, jetstream=False) as locked:
        url = f"tls://ann:s%40esame%2F1@127.0.0.1:{locked.port}"
        assert "certificate" in refusal(url)
        for name, value in trust.items():
            monkeypatch.setenv(name, value)
        assert "Authorization" in refusal(url.replace("%2F1", "%2F2"))
        assert "TINY_NATS_URL is not" in refusal("nats://ann:sesame@127.0.0.1:port")
        with workers(1, "vault", url, **trust) as (worker,):
            monkeypatch.setenv("TINY_NATS_URL", url)
            assert Flow.parse(ECHO).run(1).value == 1
            assert "esame" not in worker.output
    with NatsServer("--auth", "sesame", jetstream=False) as plain:
        assert "cannot connect" in refusal(f"tls://sesame@127.0.0.1:{plain.port}")
        place = f"127.0.0.1:{plain.port}"
        assert "has no worker" in refusal(f"nats://sesame@{place},nats://{place}")
        assert "one login" in refusal(f"nats://other@{place},nats://sesame@{place}")
        assert "comma as %2C" in refusal(f"nats://{place},sesame@{place}")


def test_a_subject_that_the_login_may_not_use_is_named(server, tmp_path, monkeypatch):
    (config := tmp_path / "server.conf").write_text("""
        authorization { users = [
            {user: mute, password: sesame, permissions: {publish: {deny: "tinymodule.>"}}}
            {user: deaf, password: sesame, permissions: {subscribe: {deny: ">"}}}
        ] }
    """)
    with NatsServer("-c", config, jetstream=False) as strict:
        for user, subject in ("mute", "tinymodule.vault.msg"), ("deaf", "_INBOX"):
            url = f"nats://{user}:sesame@127.0.0.1:{strict.port}"
            monkeypatch.setenv("TINY_NATS_URL", url)
            with pytest.raises(FlowError, match=f"module vault: .* not permit .* use {subject}"):
                Flow.parse(ECHO).run(1)
        monkeypatch.setattr("flownb.remote.over_nats.settings.FIRST_ANSWER_SECONDS", 0.1)
        with pytest.raises(
            ModuleError, match=r"not permit this login to use tinymodule\.desk\.msg"
        ):
            listen_for_signals("desk", print)


def signed(issuer, subject, **claims):
    """A JWT as NATS's operators, accounts and users have them."""

    def spelt(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "iat": 1}
    parts = {"typ": "JWT", "alg": "ed25519-nkey"}, {**body, "nats": {**claims, "version": 2}}
    text = b".".join(spelt(json.dumps(part).encode()) for part in parts)
    return (text + b"." + spelt(issuer.sign(text))).decode()


def test_a_credentials_file(server, tmp_path, monkeypatch):
    kinds = nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER
    seeds = [nkeys.encode_seed(os.urandom(32), kind) for kind in kinds]
    operator, account, user = (nkeys.from_seed(bytearray(seed)) for seed in seeds)
    free = {"subs": -1, "data": -1, "payload": -1}
    admitted = signed(operator, account, type="account", limits={**free, "conn": -1})
    (config := tmp_path / "server.conf").write_text(
        f'operator: "{signed(operator, operator, type="operator")}"\nresolver: MEMORY\n'
        f'resolver_preload: {{{account.public_key.decode()}: "{admitted}"}}\n'
    )
    (file := tmp_path / "user.creds").write_text(
        f"-----BEGIN NATS USER JWT-----\n{signed(account, user, type='user', **free)}\n"
        f"------END NATS USER JWT------\n\n-----BEGIN USER NKEY SEED-----\n{seeds[2].decode()}\n"
        "------END USER NKEY SEED------\n"
    )
    with NatsServer("-c", config, jetstream=False) as locked:
        monkeypatch.setenv("TINY_NATS_URL", locked.url)
        for path, reason in ("", "Authorization"), (config, "not a NATS cred"), (file, "no worker"):
            monkeypatch.setenv("FLOWNB_NATS_CREDS", str(path))
            with pytest.raises(FlowError, match=reason):
                Flow.parse(ECHO).run(1)
