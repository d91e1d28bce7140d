"""Reads a post as a receiver would: standardwebhooks checks the signature, and the CloudEvents SDK parses it.

usage: read_webhook.py SECRET HEADERS BODY
"""

import json
import sys

from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from standardwebhooks import Webhook

secret, headers, body = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
Webhook(secret).verify(body, headers)
event = from_http_event(HTTPMessage(headers, body.encode()))
print(json.dumps({**event.get_attributes(), "data": event.get_data()}, default=str))
