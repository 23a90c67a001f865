package mpi

import (
	"debug/elf"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Family is a kind of MPI library.
type Family string

// The families. MPICH's includes Intel MPI and MVAPICH.
const (
	OpenMPI Family = "Open MPI"
	MPICH   Family = "MPICH"
)

// Library is what a binary is linked to. Its Family is empty if that is no MPI.
type Library struct {
	Family Family
	Bins   []string // where the library's own mpirun may be
}

// LinkedBy reads a program or a shared object for the MPI library that it needs.
func LinkedBy(path string) Library {
	file, err := elf.Open(path)
	if err != nil {
		return Library{}
	}
	defer func() { _ = file.Close() }()
	needed, _ := file.ImportedLibraries()
	var library Library
	for _, name := range needed {
		switch {
		case name == "libmpi.so.12" || strings.HasPrefix(name, "libmpich"):
			library.Family = MPICH
		case strings.HasPrefix(name, "libmpi.so."):
			library.Family = OpenMPI
		}
	}
	runPath, _ := file.DynString(elf.DT_RUNPATH)
	rPath, _ := file.DynString(elf.DT_RPATH)
	for _, dir := range filepath.SplitList(strings.Join(append(runPath, rPath...), ":")) {
		library.Bins = append(library.Bins, filepath.Join(strings.ReplaceAll(dir, "$ORIGIN", filepath.Dir(path)), "../bin"))
	}
	return library
}

// IsOpenMPI reads the output of `mpirun --version`.
func IsOpenMPI(version string) bool {
	return strings.Contains(version, "Open MPI") || strings.Contains(version, "OpenRTE") || strings.Contains(version, "Spectrum MPI")
}

// LostPeer knows the statuses of a rank whose peer (Open MPI 5) or daemon (4) has gone. Its message goes to mpirun.
func LostPeer(status int) bool { return status == 14 || status == 195 }

// mpirun is given made-up host names. Real ones could be two names of one machine, which it
// would merge, or resolve nowhere, as in a pod.
const hostPrefix = "gorun-host-"

// HostRank reads such a name.
func HostRank(name string) (int, error) { return strconv.Atoi(strings.TrimPrefix(name, hostPrefix)) }

// Mpirun returns the arguments with which the first host's mpirun starts rank on every slot,
// using rsh in place of ssh.
func Mpirun(slots []int, rsh string, userArgs, rank []string) []string {
	hosts, size := make([]string, len(slots)), 0
	for i, count := range slots {
		hosts[i], size = fmt.Sprintf("%s%d:%d", hostPrefix, i, count), size+count
	}
	hosts[0] = fmt.Sprintf("localhost:%d", slots[0])
	args := []string{
		"--allow-run-as-root", "-np", strconv.Itoa(size), "--host", strings.Join(hosts, ","),
		"--mca", "plm_rsh_agent", rsh, "--mca", "plm_rsh_no_tree_spawn", "1", "--mca", "plm", "^slurm,lsf,tm", "--mca", "ras", "^slurm,lsf,tm,gridengine",
	}
	for _, option := range [][]string{{"--bind-to", "none"}, {"--map-by", "slot"}} {
		if !slices.ContainsFunc(userArgs, func(arg string) bool { return strings.Contains(arg, option[0][1:]) }) {
			args = append(args, option...)
		}
	}
	for _, arg := range userArgs {
		if arg == "-bind-to" || arg == "-map-by" || arg == "-rank-by" {
			arg = "-" + arg // horovodrun's spelling, which Open MPI 5 rejects
		}
		args = append(args, arg)
	}
	return append(args, rank...)
}
