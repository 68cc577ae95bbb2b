# Makes directories with 1,000 files of random text in each.
# usage: sh -e fill.sh NEW_DIR DIRECTORIES FILE_BYTES
mkdir "$1"
for directory in $(seq "$2"); do
  mkdir "$1/$directory"
  # A process for each file would take minutes, so each line of text becomes a file.
  head -c $((1000 * $3 * 3 / 4)) /dev/urandom | base64 -w "$3" |
    awk -v directory="$1/$directory" '{ file = directory "/" NR; printf "%s", $0 >file; close(file) }'
done
