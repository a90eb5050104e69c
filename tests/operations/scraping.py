import re

import httpx
from prometheus_client.parser import text_string_to_metric_families


def scrape(server):
    return httpx.get(re.search(r"metrics on (http://[^\s\"]+)", server.log)[1], trust_env=False).text


def value(text, name, **labels):
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    (found,) = [one for one in samples if one.name == name and labels.items() <= one.labels.items()]
    return found.value
