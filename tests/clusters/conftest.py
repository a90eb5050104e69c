"""Here `database` is each larger deployment in turn."""

from functools import partial

import pytest

from tests.support.clusters import PgBouncer, PostgresWithStandby, RedisCluster, RedisSentinel, ShardedMongo
from tests.support.databases import Mongo, Redis

DEPLOYMENTS = {
    "redis-cluster": RedisCluster,
    "redis-sentinel": RedisSentinel,
    "valkey": partial(Redis, server="valkey-server"),
    "mongo-three-nodes": partial(Mongo, nodes=3),
    "mongo-sharded": ShardedMongo,
    "pgbouncer": PgBouncer,
    "postgres-standby": PostgresWithStandby,
}


@pytest.fixture(scope="module", params=DEPLOYMENTS)
def database(request):
    with DEPLOYMENTS[request.param]() as database:
        yield database
