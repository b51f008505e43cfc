"""The backup and restore of docs/operations.md."""

from tests.support.service import PROMPT


def test_a_dump_and_a_copy_of_the_store_bring_everything_back(
    production, acme, postgres, broker, s3
):
    acme.release("restored", acme.submit("restored", f"{PROMPT} We close at noon."))
    artifact = acme.get("/v1/vectors/restored/versions/1/artifact").raise_for_status().content
    url = production.environment["SYSVEC_DATABASE_URL"]
    database = ["--maintenance-db", postgres.url(), url.rpartition("/")[2]]

    dump = postgres.run("pg_dump", "--format=custom", url)
    objects = production.stored_objects()

    postgres.run("dropdb", "--force", *database)
    broker.client.flushall()
    for key in objects:
        s3.client.delete_object(Bucket=s3.BUCKET, Key=production.store_prefix + key)
    assert production.stored_objects() == {}

    for key, data in objects.items():
        s3.client.put_object(Bucket=s3.BUCKET, Key=production.store_prefix + key, Body=data)
    postgres.run("createdb", *database)
    postgres.run("pg_restore", "--no-owner", "--single-transaction", "--dbname", url, input=dump)
    production.wait_until_ready()

    assert acme.get("/v1/vectors/restored/versions/1/artifact").content == artifact
    assert "We close at noon." in acme.get("/v1/vectors/restored/versions/1/prompt").text
    assert acme.ask("restored").model == "restored@1"
    edit = acme.call("PATCH", "/v1/vectors/restored", system_prompt=f"{PROMPT} We close at one.")
    assert acme.release("restored", edit["job"]["id"]) == 2
    assert acme.call("GET", "/v1/vectors/restored/versions/2")["report"]["refit"]
