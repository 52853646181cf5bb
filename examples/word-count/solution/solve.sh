#!/bin/sh
echo the tide turns at noon | wc -w >/app/count.txt
