#!/bin/sh
printf '%s\n' quay anchor mast buoy | sort >/app/sorted.txt
