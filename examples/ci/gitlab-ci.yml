# Gives each merge request its own stack, and needs no hosted Temporal.
# In the project's settings, add AWS credentials, an hourly pipeline schedule, and MOORAGE_SOURCE:
# where pip gets moorage, such as git+https://git.example.com/your-org/moorage.git@main.
variables:
  STACK: mr-$CI_MERGE_REQUEST_IID
  MOORAGE_HOME: $CI_PROJECT_DIR/.moorage  # Where after_script finds the run.

default:
  image: python:3.12
  before_script:
    - pip install --quiet "$MOORAGE_SOURCE"

preview:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  resource_group: $STACK  # Runners share no lock, so the jobs of one stack take turns.
  environment:
    name: preview/$CI_MERGE_REQUEST_IID
    on_stop: stop-preview
  script:
    - moorage up preview.yaml --name "$STACK" --var "tag=$CI_COMMIT_SHA" --yes
    - echo "ENDPOINT=$(moorage output "$STACK" chat.name)" > preview.env
  after_script:
    - if [ "$CI_JOB_STATUS" = canceled ]; then moorage cancel "$STACK"; fi
  artifacts:
    reports:
      dotenv: preview.env

stop-preview:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      when: manual
      allow_failure: true
  resource_group: $STACK
  environment:
    name: preview/$CI_MERGE_REQUEST_IID
    action: stop
  script:
    - moorage down preview.yaml --name "$STACK" --yes

reap:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  resource_group: reap
  script:
    - moorage reap --region us-east-1 --yes
