#!/bin/sh
echo 1 >/app/count.txt
