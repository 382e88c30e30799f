"""What the real docker, gcloud and aws programs are run against, so that none reaches anything else."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

REGISTRY = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"
SECRET = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:{}-AbCdEf"
PARAMETER = "arn:aws:ssm:eu-west-1:123456789012:parameter{}"

_RECORDER = """#!{python}
import json, os, sys
words = sys.argv[1:]
call = dict(argv=words, variables=dict(os.environ), stdin=sys.stdin.read(), has_bundle=os.path.isfile("bundle/start"))
with open({log!r}, "a") as log:
    print(json.dumps(call), file=log)
status, text = next((each for start, each in {answers!r}.items() if " ".join(words).startswith(start)), (0, ""))
print(text, file=sys.stderr if status else sys.stdout)
sys.exit(status)
"""


class Recorder:
    """A program on the user's PATH that notes each call. `answers` has a status and an output for a call's start."""

    def __init__(self, user, name, answers=None):
        (folder := user.home / "bin").mkdir(exist_ok=True)
        self._log = user.home / f"{name}.log"
        self._log.write_text("")
        (folder / name).write_text(_RECORDER.format(python=sys.executable, log=str(self._log), answers=answers or {}))
        (folder / name).chmod(0o755)
        user.environment["PATH"] = f"{folder}:{user.environment['PATH']}"

    @property
    def calls(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


class Aws(ThreadingHTTPServer):
    """An account with a subnet, `secrets`, and nothing else. `heard` has the last request for each action."""

    def __init__(self, secrets):
        super().__init__(("127.0.0.1", 0), _AwsHandler)
        self.secrets, self.heard = secrets, {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_port}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "made-up",
            "AWS_SECRET_ACCESS_KEY": "made-up",
        }

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, action, given):
        self.heard[action] = given
        match action:
            case "DescribeSecret" if given["SecretId"] in self.secrets:
                return 200, {"ARN": SECRET.format(given["SecretId"])}
            case "GetParameter" if given["Name"] in self.secrets:
                return 200, {"Parameter": {"ARN": PARAMETER.format(given["Name"])}}
            case "DescribeSubnets":
                return 200, "<subnetSet><item><vpcId>vpc-0def</vpcId></item></subnetSet>"
            case "DescribeVpcs" if given["VpcId.1"] == "vpc-0def":
                return 200, "<vpcSet><item><cidrBlock>10.9.0.0/16</cidrBlock></item></vpcSet>"
            case "DescribeRepositories" if "CreateRepository" in self.heard:
                return 200, {"repositories": [{"repositoryUri": f"{REGISTRY}/{given['repositoryNames'][0]}"}]}
            case "GetAuthorizationToken":
                # AWS:registry-password
                token = "QVdTOnJlZ2lzdHJ5LXBhc3N3b3Jk"
                return 200, {
                    "authorizationData": [{"authorizationToken": token, "proxyEndpoint": f"https://{REGISTRY}"}]
                }
            case "CreateRepository" | "CreateLogGroup":
                return 200, {}
            case "DescribeStacks" if "ExecuteChangeSet" not in self.heard:
                return (
                    400,
                    f"<Error><Code>ValidationError</Code><Message>Stack with id {given['StackName']} does not exist</Message></Error>",
                )
            case "DescribeStacks" | "CreateChangeSet" | "DescribeChangeSet" | "ExecuteChangeSet":
                stacks = "<Stacks><member><StackStatus>CREATE_COMPLETE</StackStatus></member></Stacks>"
                return 200, f"<{action}Result><Id>change</Id><Status>CREATE_COMPLETE</Status>{stacks}</{action}Result>"
        return 400, {"__type": "ResourceNotFoundException", "message": "It is not there."}


class _AwsHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, target = self.rfile.read(int(self.headers["Content-Length"])).decode(), self.headers["X-Amz-Target"]
        given = json.loads(body) if target else dict(parse_qsl(body))
        status, answer = self.server.answer(target.rpartition(".")[2] if target else given["Action"], given)
        data = (json.dumps(answer) if target else f"<Response>{answer}</Response>").encode()
        self.send_response(status)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
