"""The Helm chart and KServe's runtime. The tests play the kubelet; no cluster is run."""

import http.client
import json
import os
import re
import shutil
import signal
import ssl
import subprocess

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.server.deploy.manifests import (
    DEPLOY,
    EXIT_SECONDS,
    Deployed,
    image,
    image_command,
    variables,
)
from tests.e2e.server.harness import MODEL, PATIENCE
from tests.e2e.server.wire import fetch

CHART = DEPLOY / "helm/parley"
KEY = {"authorization": "Bearer sk-user"}
OWN_MODEL = {
    "models": [f"{MODEL}=/models/english"],
    "modelVolume": {"persistentVolumeClaim": {"claimName": "models"}},
}
EVERYTHING = OWN_MODEL | {
    "image": {"repository": "registry.example.com/parley", "pullSecrets": ["registry"]},
    "cacheVolume": {"persistentVolumeClaim": {"claimName": "cache"}},
    "extraArgs": ["--max-streams=7"],
    "extraEnv": [{"name": "HF_HUB_OFFLINE", "value": "1"}],
    "apiKeys": {"management": True},
    "tlsSecret": "certificate",
    "service": {"headless": True, "vosk": True, "wyoming": True, "annotations": {"a": "b"}},
    "drain": {"delaySeconds": 20, "timeoutSeconds": 1_000_000},
    "autoscaling": {"enabled": True},
    "podMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "podAnnotations": {"a": "b"},
    "nodeSelector": {"pool": "speech"},
    "tolerations": [{"operator": "Exists"}],
}


@pytest.fixture
def helm(tmp_path):
    def run(*args, values, status=0):
        (tmp_path / "values.json").write_text(json.dumps(values))
        done = subprocess.run(
            [os.environ["PARLEY_HELM"], *args, CHART, "--values", tmp_path / "values.json"],
            env={"HOME": tmp_path},  # so it knows of no cluster
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def render(helm):
    def by_kind(values):
        documents = yaml.safe_load_all(helm("template", "speech", values=values).stdout)
        return {each["kind"]: each for each in documents if each}

    return by_kind


@pytest.fixture
def start_pod(parley, model_dir, keys, tmp_path, monkeypatch):
    """Fills the pod's volumes, and starts its container."""

    def fill(folder, volume):
        folder.mkdir(parents=True)
        secret = volume.get("secret", {}).get("secretName")
        if secret == "parley-keys":
            (folder / "keys").write_text("sk-user\n")
            (folder / "management-keys").write_text("sk-manager\n")
        if secret == "certificate":
            shutil.copy(keys / "server.pem", folder / "tls.crt")
            shutil.copy(keys / "server.key", folder / "tls.key")
        if volume.get("persistentVolumeClaim") == {"claimName": "models"}:
            (folder / "english").symlink_to(model_dir)

    def start(pod):
        (container,) = pod["containers"]
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        for mount in container["volumeMounts"]:
            fill(tmp_path / mount["mountPath"][1:], volumes[mount["name"]])
        writable = {m["mountPath"] for m in container["volumeMounts"] if not m.get("readOnly")}
        assert writable == {image()["VOLUME"], "/tmp"}
        env = variables(image()["ENV"]) | {e["name"]: e["value"] for e in container.get("env", [])}
        return Deployed(parley, image_command(container["args"]), env, tmp_path, monkeypatch)

    return start


def named_ports(container):
    return {port["name"]: port["containerPort"] for port in container["ports"]}


def passes(server, container, probe):
    """As the kubelet probes: with no key, and without checking a certificate."""
    get = container[probe]["httpGet"]
    address = server.at(named_ports(container).get(get["port"], get["port"]))
    if get.get("scheme") == "HTTPS":
        connection = http.client.HTTPSConnection(address, context=ssl._create_unverified_context())
    else:
        connection = http.client.HTTPConnection(address)
    connection.request("GET", get["path"], headers={"User-Agent": "kube-probe/1.34"})
    status = connection.getresponse().status
    connection.close()
    return 200 <= status < 400


def scrape(server, annotations, metric):
    page = fetch(server.at(annotations["prometheus.io/port"]), annotations["prometheus.io/path"])
    families = text_string_to_metric_families(page.body.decode())
    return [sample for family in families if family.name == metric for sample in family.samples]


def check_start(server, container, grace_period):
    assert server.host == "0.0.0.0"
    assert all(server.at(port) for port in named_ports(container).values())
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert passes(server, container, probe)
    sleep, delay = container["lifecycle"]["preStop"]["exec"]["command"]
    assert sleep == "sleep" and grace_period > int(delay) + server.exit_timeout + EXIT_SECONDS


def check_a_stream_is_counted_and_drained(server, container, annotations, metric, speech, sample):
    assert fetch(server.http_address, "/v2/models/english").status == 401
    assert [each.value for each in scrape(server, annotations, metric)] == [0]
    stream = server.stream(headers=KEY)
    stream.ask(speech[:16000], start=True)
    (streams,) = scrape(server, annotations, metric)
    assert (streams.value, streams.labels["model"]) == (1, MODEL)

    server.process.send_signal(signal.SIGTERM)
    server.wait_for_log("stopping")
    assert not passes(server, container, "readinessProbe")
    assert passes(server, container, "livenessProbe")
    assert stream.ask(speech[16000:], end=True).text == sample.text


@pytest.mark.parametrize("values", [{}, EVERYTHING, {"apiKeys": {"secret": ""}}])
def test_the_chart_is_clean_and_its_parts_fit(helm, render, values):
    assert "WARNING" not in helm("lint", "--strict", values=values).stdout
    parts = render(values)
    deployment, service = parts["Deployment"]["spec"], parts["Service"]["spec"]
    pod = deployment["template"]
    assert service["selector"] == deployment["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert parts["PodDisruptionBudget"]["spec"]["selector"] == deployment["selector"]
    served = set(named_ports(pod["spec"]["containers"][0])) - {"metrics"}
    assert {port["targetPort"] for port in service["ports"]} == served
    assert ("replicas" in deployment) != ("HorizontalPodAutoscaler" in parts)
    assert image()["USER"] == "{runAsUser}:{runAsGroup}".format(**pod["spec"]["securityContext"])


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replica": 3}, "replica"),
        ({"drain": {"timeoutSeconds": "5m"}}, "timeoutSeconds"),
        ({"apiKeys": {"secret": "", "management": True}}, "needs apiKeys.secret"),
        ({"autoscaling": {"enabled": True, "maxReplicas": 1}}, "minReplicas is more"),
        ({"service": {"headless": True, "type": "NodePort"}}, "needs service.type"),
    ],
)
def test_wrong_values_are_refused(helm, values, cause):
    assert cause in helm("template", values=values, status=1).stderr


def test_the_manifests_name_this_version(parley, render):
    version = parley("--version").stdout.split()[1]
    (container,) = render({})["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"parley:{version}"
    assert f"image: parley:{version} " in (DEPLOY / "kserve/serving-runtime.yaml").read_text()


def test_a_pod_of_the_chart(render, start_pod, speech, sample):
    parts = render(OWN_MODEL | {"autoscaling": {"enabled": True}})
    pod = parts["Deployment"]["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    scaler = parts["HorizontalPodAutoscaler"]["spec"]
    assert scaler["scaleTargetRef"]["name"] == parts["Deployment"]["metadata"]["name"]
    metric = scaler["metrics"][0]["pods"]["metric"]["name"]
    with start_pod(pod["spec"]) as server:
        check_start(server, container, pod["spec"]["terminationGracePeriodSeconds"])
        check_a_stream_is_counted_and_drained(
            server, container, pod["metadata"]["annotations"], metric, speech, sample
        )


def test_a_pod_with_every_option(render, start_pod):
    parts = render(EVERYTHING)
    pod = parts["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    (endpoint,) = parts["PodMonitor"]["spec"]["podMetricsEndpoints"]
    with start_pod(pod) as server:
        check_start(server, container, pod["terminationGracePeriodSeconds"])
        assert "with TLS" in server.log
        page = fetch(server.at(named_ports(container)[endpoint["port"]]), endpoint["path"])
        assert b"\nparley_max_sequences 7\n" in page.body


def test_a_pod_of_kserve(start_pod, model_dir, tmp_path, speech, sample):
    service = yaml.safe_load((DEPLOY / "kserve/inference-service.yaml").read_text())
    predictor = service["spec"]["predictor"]
    text = (DEPLOY / "kserve/serving-runtime.yaml").read_text()
    # As KServe fills in the name and mounts the model.
    pod = yaml.safe_load(text.replace("{{.Name}}", service["metadata"]["name"]))["spec"]
    (tmp_path / "mnt").mkdir()
    (tmp_path / "mnt/models").symlink_to(model_dir)
    assert predictor["model"]["modelFormat"]["name"] == pod["supportedModelFormats"][0]["name"]
    query = predictor["autoScaling"]["metrics"][0]["external"]["metric"]["query"]
    metric = re.fullmatch(rf'sum\((\w+){{model="{MODEL}"}}\)', query)[1]
    (container,) = pod["containers"]
    with start_pod(pod) as server:
        check_start(server, container, predictor["terminationGracePeriodSeconds"])
        check_a_stream_is_counted_and_drained(
            server, container, pod["annotations"], metric, speech, sample
        )
