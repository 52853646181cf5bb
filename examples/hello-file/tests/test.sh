#!/bin/sh
if [ "$(cat /app/hello.txt)" = "Hello, Harbor!" ]; then reward=1; else reward=0; fi
echo "$reward" >/logs/verifier/reward.txt
