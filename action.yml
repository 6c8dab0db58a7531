name: Bisectrix
description: Sends a job to a Bisectrix service when a workflow fails, with the workflow's last green commit as `good`
branding:
  icon: git-commit
  color: purple

inputs:
  server:
    description: The address of the service
    required: true
  token:
    description: A user's token of the service, or an admin's if the job file has a recipe
    required: true
  job:
    description: A job file, or a folder that holds bisect.toml. Without it, give `toolchain` and `repro`
  toolchain:
    description: The service's name for the toolchain that builds this repository
  repro:
    description: The file that shows the failure
  flags:
    description: The repro's flags, as a shell would take them
  good:
    description: A revision that works. The default is the newest ancestor of `bad` on which the workflow passed
  bad:
    description: A revision that fails. The default is the commit of the failed run
  issue:
    description: Where to post the answer, as owner/repo#12
  github-token:
    description: It needs to read the repository's actions and contents
    default: ${{ github.token }}

outputs:
  id:
    description: The job's number. It is empty if there was nothing to bisect
    value: ${{ steps.submit.outputs.id }}
  url:
    description: The job's page
    value: ${{ steps.submit.outputs.url }}
  good:
    description: The revision that the job has as `good`. It is empty if the workflow has not passed before
    value: ${{ steps.submit.outputs.good }}

runs:
  using: composite
  steps:
    - id: submit
      shell: bash
      run: python3 "$GITHUB_ACTION_PATH/deploy/action/submit.py"
      env:
        INPUT_SERVER: ${{ inputs.server }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_JOB: ${{ inputs.job }}
        INPUT_TOOLCHAIN: ${{ inputs.toolchain }}
        INPUT_REPRO: ${{ inputs.repro }}
        INPUT_FLAGS: ${{ inputs.flags }}
        INPUT_GOOD: ${{ inputs.good }}
        INPUT_BAD: ${{ inputs.bad }}
        INPUT_ISSUE: ${{ inputs.issue }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
