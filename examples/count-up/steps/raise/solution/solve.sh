#!/bin/sh
next=$(($(cat /app/count.txt) + 1))
echo "$next" >/app/count.txt
