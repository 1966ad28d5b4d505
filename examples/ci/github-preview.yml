# Gives each pull request its own stack, and needs no hosted Temporal.
# Copy it to .github/workflows/, and put in your own role and copy of moorage.
name: preview

on:
  pull_request:
    types: [opened, reopened, synchronize, closed]
  schedule:
    - cron: "17 * * * *"

permissions:
  contents: read
  id-token: write

# Runners share no lock, so the jobs of one stack take turns.
concurrency:
  group: preview-${{ github.event.pull_request.number || 'reap' }}
  cancel-in-progress: false

env:
  ROLE: arn:aws:iam::123456789012:role/moorage-ci

jobs:
  preview:
    if: github.event.pull_request.head.repo.full_name == github.repository  # Not for forks.
    runs-on: ubuntu-latest
    timeout-minutes: 55  # The role's session lasts an hour.
    steps:
      - uses: actions/checkout@v4
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ env.ROLE }}
          aws-region: us-east-1
      - id: stack
        uses: your-org/moorage@main
        with:
          command: ${{ github.event.action == 'closed' && 'down' || 'up' }}
          file: preview.yaml
          name: pr-${{ github.event.pull_request.number }}
          variables: tag=${{ github.event.pull_request.head.sha }}
          consent: true
      - if: steps.stack.outputs.outcome == 'ready'
        env:
          OUTPUTS: ${{ steps.stack.outputs.outputs }}
        run: echo "Test against $(jq -r .chat.name <<< "$OUTPUTS")"

  reap:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 55
    steps:
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ env.ROLE }}
          aws-region: us-east-1
      - uses: your-org/moorage@main
        with:
          command: reap
          regions: us-east-1
