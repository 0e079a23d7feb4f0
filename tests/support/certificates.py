import subprocess

NAME = "speech.test"


def write_certificates(folder):
    """A self-signed certificate and its key for each side: server.pem, server.key and so on."""
    for side in ("server", "client"):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        command += f" -subj /CN={side} -addext subjectAltName=DNS:{NAME}"
        command += f" -keyout {side}.key -out {side}.pem"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder
