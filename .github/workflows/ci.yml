name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  style:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: make lint
      - run: docker compose --profile simulator config --quiet

  image:
    needs: style
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: Build the image, and start the whole stack from it
        run: |
          docker compose up --detach --wait
          docker compose exec -T api dropless status
      - if: failure()
        run: docker compose logs
      - name: Build the test image
        run: |
          docker build --target test --tag dropless-test .
          docker save dropless-test | zstd -T0 -o "$RUNNER_TEMP/image.tar.zst"
      - uses: actions/upload-artifact@v4
        with:
          name: image
          path: ${{ runner.temp }}/image.tar.zst
          compression-level: 0
          retention-days: 1

  test:
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: image
      - run: docker load --input image.tar.zst
      - run: docker run --rm --init --shm-size 1g dropless-test
