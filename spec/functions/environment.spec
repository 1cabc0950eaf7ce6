include entry/environment.h

Get_version(version: out int, subversion: out int) anytime -> environment_version
