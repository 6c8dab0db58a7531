#!/bin/sh
# Prints its arguments as they would be typed in a shell.

for word do
    case $word in
    '' | *[!A-Za-z0-9_=./:,+@-]*) word="'$(printf %s "$word" | sed "s/'/'\\\\''/g")'" ;;
    esac
    line=${line:+$line }$word
done
printf '%s\n' "$line"
