"""Fill many matrices: `plan` lists the jobs, and `job.run_job` does one. See docs/batch.md."""
