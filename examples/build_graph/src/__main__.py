import sys

from wordcount import most_common

for word, count in most_common(sys.stdin.read()):
    print(count, word)
