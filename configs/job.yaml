# One cycle: climapred run job.yaml. Paths are relative to this file. docs/jobs.md explains every key.
data: incoming                # a folder that files arrive in, a glob, or a Zarr store that grows
model: t2m.safetensors        # from `climapred train`
out: forecasts.zarr
lead: 3d
max_age: 24h                  # older input exits 75; ERA5T runs about a week late, so give it 8d

# every: 12h                  # start only at 00 and 12 UTC
# catch_up: 7d                # how far back missed cycles are made up
# members: 20
# truth: final                # score against this record, not the input
# maps: public/maps           # or off
# scores: public/scores.json
# status: public/status.json
