"""Reaching a bucket, as the standard AWS environment variables say."""

import hashlib
import os
import re
from functools import cache

from pyarrow import fs

from rlsweep.errors import InputError, StorageBusyError, StorageError

REMEDY = (
    "Check that the bucket exists, and check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION "
    "and, for a server other than Amazon's, AWS_ENDPOINT_URL."
)
# The SDK doubles its pause from 50 ms, so these retries outlast about 13 s of refusals.
_RETRIES = 9
_OVERLOADED = re.compile(
    r"SLOW_DOWN|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|THROTTL|HTTP status 5\d\d"
)


def failure(place: str, cause: str) -> StorageError:
    """Arrow gives the kind of an S3 error only in its text."""
    if _OVERLOADED.search(cause):
        remedy = (
            "The server is overloaded, and what was saved before is intact. Run the same command "
            "again later; a longer recovery.checkpoint_every makes fewer requests."
        )
        return StorageBusyError(place, cause, remedy)
    unreachable = "NETWORK_CONNECTION" in cause or "REQUEST_TIMEOUT" in cause
    return (StorageBusyError if unreachable else StorageError)(place, cause, REMEDY)


def open_bucket(uri: str) -> tuple[fs.S3FileSystem, str]:
    """The file system, and the URI's path in it."""
    root = uri.removeprefix("s3://").rstrip("/")
    bucket = root.partition("/")[0]
    if ":" in bucket or "@" in bucket or "?" in root:
        # A location is printed and stored, so this one is neither used nor repeated.
        raise InputError(
            "s3://...",
            "this URI holds credentials or options, which would end up in results and logs.",
            "Write s3://BUCKET/PATH, and set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION "
            "and AWS_ENDPOINT_URL instead.",
        )
    if {"", ".", ".."} & set(root.split("/")):
        raise InputError(uri, "this is not a path in a bucket.", "Write s3://BUCKET/PATH.")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    key = os.environ.get("AWS_ACCESS_KEY_ID")
    if key and (region or endpoint):
        # The AWS SDK has no other switch, and with these it has nothing to ask the service.
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    try:
        return _client(bucket, region, endpoint, key), root
    except (OSError, ValueError) as error:
        raise StorageError(uri, f"this bucket could not be reached: {error}", REMEDY) from error


@cache
def _client(
    bucket: str, region: str | None, endpoint: str | None, key: str | None
) -> fs.S3FileSystem:
    """The SDK reads the keys itself. ``key`` is here so that a new one gets a new client."""
    scheme, _, host = (endpoint or "").rstrip("/").rpartition("://")
    return fs.S3FileSystem(
        region=region or (None if endpoint else fs.resolve_s3_region(bucket)),
        endpoint_override=host or None,
        scheme=scheme or "https",
        connect_timeout=3,
        request_timeout=20,
        retry_strategy=fs.AwsDefaultS3RetryStrategy(max_attempts=_RETRIES),
        # A small file is then one PUT, and not a multipart upload that a kill would strand.
        allow_delayed_open=True,
    )


def read_object(bucket: fs.S3FileSystem, path: str) -> bytes:
    """Arrow asks for an object's size and then for that many bytes, so one that is replaced in
    between comes back cut off, and one that is deleted fails with no errno. Opening it again tells:
    its ETag differs, or it raises FileNotFoundError. That request is spared where the ETag is the
    MD5 of what was read, as it is unless the object went up in parts or is encrypted by KMS."""
    file = bucket.open_input_file(path)
    while True:
        version, data = file.metadata().get("ETag"), b""
        failure: OSError | None = None
        try:
            with file:
                data = file.read()
        except OSError as error:
            failure = error
        if version == b'"%b"' % hashlib.md5(data, usedforsecurity=False).hexdigest().encode():
            return bytes(data)
        file = bucket.open_input_file(path)
        if file.metadata().get("ETag") == version:
            file.close()
            if failure:
                raise failure
            return bytes(data)
