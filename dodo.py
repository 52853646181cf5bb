from doit_harbor import DOIT_CONFIG, Dataset, Shared, harbor_rules

task_publish = harbor_rules(
    Dataset("examples", "dist/examples", shared=[Shared("examples/shared")], sync_digests=True)
)
