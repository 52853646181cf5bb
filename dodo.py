from doit_harbor import DOIT_CONFIG, Dataset, harbor_rules

task_publish = harbor_rules(Dataset("examples", output="dist/examples", sync_digests=True))
