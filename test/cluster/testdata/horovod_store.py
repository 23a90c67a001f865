"""Use the job's own rendezvous store as Horovod does, and then without its token."""

import os
import time
from urllib.error import HTTPError
from urllib.request import Request, urlopen

address, port = os.environ["HOROVOD_GLOO_RENDEZVOUS_ADDR"], os.environ["HOROVOD_GLOO_RENDEZVOUS_PORT"]
with_token = f"http://{address}:{port}/scope/key"
without_token = f"http://{address.split('/')[0]}/scope/key"


def ask(method, url, body=None):
    try:
        return urlopen(Request(url, body, method=method)).read().decode()
    except HTTPError:
        return "refused"


print("without the token:", ask("PUT", without_token, b"stray"))
if os.environ["HOROVOD_RANK"] == "0":
    ask("PUT", with_token, b"value")
else:
    for _ in range(1200):
        if (value := ask("GET", with_token)) != "refused":
            break
        time.sleep(0.1)
    print("from the other host:", value)
