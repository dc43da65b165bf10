package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/contract"
	"github.com/postern/postern/internal/fanout"
	"github.com/postern/postern/internal/term"
	"github.com/postern/postern/internal/yamlfile"
	pb "github.com/postern/postern/proto/postern/v1"
)

func init() { commands = append(commands, contractsCommand) }

// contracts holds what the subcommands share.
type contracts struct{ session }

func contractsCommand() *cobra.Command {
	c := &contracts{}
	cmd := group("contracts", "Hand tasks to other agents, and see and end them, across all services",
		c.createCommand(), c.listCommand(), c.showCommand(),
		c.endCommand("revoke TASK", "Take a task back at once, with all that was handed on from it", false),
		c.endCommand("close TASK", "End a task as finished, or give back one that you hold", true))
	c.addFlags(cmd)
	return cmd
}

func (c *contracts) api() pb.ContractServiceClient { return pb.NewContractServiceClient(c.conn) }

func (c *contracts) createCommand() *cobra.Command {
	return c.command("create FILE", "Make the contract in a YAML file (- for standard input) on every service that it names", func(cmd *cobra.Command, args []string) error {
		terms, err := readTerms(cmd, args[0])
		if err != nil {
			return err
		}
		response, err := c.api().CreateContract(cmd.Context(), &pb.CreateContractRequest{Terms: terms, UserToken: c.token})
		if err != nil {
			return err
		}
		return printContracts(cmd, contractSet{Contracts: response.GetContracts()})
	})
}

func readTerms(cmd *cobra.Command, name string) (*pb.Terms, error) {
	from := cmd.InOrStdin()
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		from = file
	}
	data, err := io.ReadAll(io.LimitReader(from, yamlfile.MaxSize+1))
	if err != nil {
		return nil, err
	}
	return contract.ParseFile(name, data)
}

// list fetches pages until it has more than limit, or all if that is zero.
func (c *contracts) list(ctx context.Context, request *pb.ListContractsRequest, limit uint) (found contractSet, err error) {
	request.UserToken, request.PageSize = c.token, fanout.MaxPageSize
	found.Problems, err = eachPage(func(token string) (pageOfAll, bool, error) {
		request.PageToken = token
		response, err := c.api().ListContracts(ctx, request)
		found.Contracts = append(found.Contracts, response.GetContracts()...)
		found.More = limit > 0 && uint(len(found.Contracts)) > limit
		return response, found.More, err
	})
	if found.More {
		found.Contracts = found.Contracts[:limit]
	}
	return found, err
}

func (c *contracts) listCommand() *cobra.Command {
	request := &pb.ListContractsRequest{}
	var limit uint
	cmd := c.command("list", "List the open tasks that you issued, hold or audit, newest first", func(cmd *cobra.Command, _ []string) error {
		found, err := c.list(cmd.Context(), request, limit)
		if err != nil {
			return err
		}
		return printContracts(cmd, found)
	})
	cmd.Flags().StringVar(&request.Service, "service", "", "only this service's")
	cmd.Flags().BoolVar(&request.Ended, "all", false, "also those that ended in the last seven days")
	cmd.Flags().UintVar(&limit, "limit", 1000, "the most to list, or 0 for no limit")
	return cmd
}

func (c *contracts) showCommand() *cobra.Command {
	return c.command("show TASK", "Show a task's terms and progress, and why it ended", func(cmd *cobra.Command, args []string) error {
		if args[0] == "" {
			return usagef("name a task")
		}
		found, err := c.list(cmd.Context(), &pb.ListContractsRequest{Task: args[0], Ended: true}, 0)
		if err != nil {
			return err
		}
		if len(found.Contracts) == 0 {
			found.warn(cmd, "%s could not be asked (%s)")
			return printRefusal(cmd, contract.NoSuchTask())
		}
		found.Contracts = newestOfEachHolder(found.Contracts)
		return printSheets(cmd, found)
	})
}

// newestOfEachHolder leaves out earlier contracts of the same name. All is newest first.
func newestOfEachHolder(all []*pb.Contract) []*pb.Contract {
	seen := map[[2]string]bool{}
	return slices.DeleteFunc(all, func(m *pb.Contract) (earlier bool) {
		key := [2]string{m.GetService(), m.GetTerms().GetHolder()}
		earlier, seen[key] = seen[key], true
		return earlier
	})
}

func (c *contracts) endCommand(use, short string, closes bool) *cobra.Command {
	request := &pb.EndContractRequest{Close: closes}
	cmd := c.command(use, short, func(cmd *cobra.Command, args []string) error {
		request.Task, request.UserToken = args[0], c.token
		response, err := c.api().EndContract(cmd.Context(), request)
		if err != nil {
			return err
		}
		return printEnded(cmd, response)
	})
	cmd.Flags().StringVar(&request.Holder, "holder", "", "only the contract of this holder")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "why, for the other parties and the audit log")
	return cmd
}

// printEnded fails if the task was found nowhere, or names a service that was missed.
func printEnded(cmd *cobra.Command, response *pb.EndContractResponse) error {
	ended := contractSet{Contracts: response.GetContracts(), Problems: unlisted{}, Retrying: response.GetRetrying()}
	incomplete := len(ended.Contracts) == 0
	for _, p := range response.GetProblems() {
		ended.Problems[p.GetService()] = problemText(p)
		incomplete = incomplete || slices.ContainsFunc(ended.Contracts, func(m *pb.Contract) bool { return slices.Contains(m.GetServices(), p.GetService()) })
	}
	if err := ended.printEnded(cmd); err != nil || !incomplete {
		return err
	}
	return exitFailed
}

func (found contractSet) printEnded(cmd *cobra.Command) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, found.plain())
	}
	for _, m := range found.Contracts {
		printLine(cmd, "%s of %s on %s is %s", m.GetTerms().GetTask(), m.GetTerms().GetHolder(), m.GetService(), contract.StateName(m.GetState()))
	}
	if found.Retrying {
		found.warn(cmd, "%s could not be reached (%s); the sidecar keeps trying")
	} else {
		found.warn(cmd, "%s could not be reached (%s); run this again once it can")
	}
	return nil
}

// warn prints a line for each service that gave no answer, from its name and why.
func (found contractSet) warn(cmd *cobra.Command, format string) {
	for service, why := range found.Problems {
		cmd.PrintErrln(term.Line(fmt.Sprintf(format, service, why)))
	}
}
