#!/bin/sh
# Starts a Java program with mpiexec. It is installed as mpjrun, fmpjrun and p2pmpirun.

name=${0##*/}
self=$(readlink -f -- "$0")
prefix=${self%/*/*}

usage() {
    cat <<END
Usage: $name [OPTIONS] [JVM OPTIONS] CLASS [ARGUMENTS]

  -np RANKS, -n RANKS   The number of ranks; the default is 1
  -cp PATH              The class path; otherwise \$CLASSPATH or the current folder
  -l FILE               A list of files, one to a line; its jars join the class path
  -class CLASS          The main class, if options follow it
  -jar FILE             Runs a jar's main class
  -wdir FOLDER          Where the program runs
  -dev, -a, -w VALUE    Accepted and ignored
  -r REPLICAS           Processes for each rank; the job goes on while one of them lives
END
}

refuse() {
    echo "weft: $*" >&2
    exit 2
}

# The manifest breaks a long line by starting the next with a space.
main_class_of() {
    manifest=$(mktemp -d) || exit
    archive=$(readlink -f -- "$1")
    (cd "$manifest" && "${tools}jar" xf "$archive" META-INF/MANIFEST.MF && tr -d '\r' <META-INF/MANIFEST.MF) |
        sed -e ':join' -e '$!N;s/\n //;tjoin' -e 'P;D' | sed -n 's/^Main-Class: *//p'
    rm -rf "$manifest"
}

tools=${JAVA_HOME:+$JAVA_HOME/bin/}
ranks=1 replicas=1 path=${CLASSPATH:-.} jars= class= jar= folder=.

# The options for the JVM move to the end of the arguments, and `left` counts the words before them.
left=$#
while [ "$left" -gt 0 ]; do
    case $1 in
    -h | -help | --help) usage && exit ;;
    -np | -n | -cp | -classpath | -l | -class | -jar | -wdir | -dev | -a | -w | -r)
        [ "$left" -gt 1 ] || refuse "$1 needs a value; see $name --help"
        case $1 in
        -np | -n) ranks=$2 ;;
        -cp | -classpath) path=$2 ;;
        -l)
            [ -f "$2" ] || refuse "there is no file $2"
            jars=$jars$(tr -d '\r' <"$2" | sed -n 's/^.*\.jar$/:&/p' | tr -d '\n')
            ;;
        -class) class=$2 ;;
        -jar) jar=$2 ;;
        -wdir) folder=$2 ;;
        -r) replicas=$2 ;;
        esac
        shift 2
        left=$((left - 2))
        ;;
    -[DX]* | -ea* | -da* | -verbose* | -server | -agent* | -javaagent* | --*=* | --enable-preview)
        set -- "$@" "$1"
        shift
        left=$((left - 1))
        ;;
    *)
        [ -z "$class$jar" ] || break
        case $1 in
        -*) refuse "unknown option $1; see $name --help" ;;
        *.jar) jar=$1 ;;
        *) class=$1 ;;
        esac
        shift
        left=$((left - 1))
        break
        ;;
    esac
done

if [ -n "$jar" ]; then
    [ -f "$jar" ] || refuse "there is no file $jar"
    jars=$jars:$(readlink -f -- "$jar")
    [ -n "$class" ] || class=$(main_class_of "$jar")
    [ -n "$class" ] || refuse "the manifest of $jar has no Main-Class; name one with -class"
fi
[ -n "$class" ] || refuse "no class to run; see $name --help"

set -- "$@" -cp "$prefix/share/java/weft.jar$jars:$path" "$class"
# What MPJ Express passes when an MPI library starts the job.
case $name in mpjrun*) set -- "$@" 0 0 native ;; esac
while [ "$left" -gt 0 ]; do
    set -- "$@" "$1"
    shift
    left=$((left - 1))
done
exec "$prefix/bin/mpiexec" --replicas "$replicas" -n "$ranks" -wdir "$folder" --words $(($# + 1)) "${tools}java" "$@"
