#!/bin/sh
echo "Hello, Harbor!" >/app/hello.txt
