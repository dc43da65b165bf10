package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/postern/postern/internal/a2awire"
	"github.com/postern/postern/internal/wire"
	pb "github.com/postern/postern/proto/postern/v1"
)

func init() { commands = append(commands, servicesCommand) }

func servicesCommand() *cobra.Command {
	var to connection
	var cardFile string
	cmd := &cobra.Command{
		Use: "services [SERVICE]", Short: "Show what each service claims, proved, is granted and has done", Args: cobra.MaximumNArgs(1),
		RunE: to.run(func(cmd *cobra.Command, conn *grpc.ClientConn, args []string) error {
			card, err := readCard(cardFile)
			if err != nil {
				return err
			}
			found, err := pb.NewToolServiceClient(conn).Discover(cmd.Context(), &pb.DiscoverRequest{Service: strings.Join(args, ""), AgentCardJson: card})
			if err != nil {
				return printRefusal(cmd, wire.ParseStatus(err))
			}
			if err := printReports(cmd, found); err != nil || card == "" {
				return err
			}
			return cardVerdict(found.GetServices()[0].GetProblem())
		}),
	}
	to.addFlags(cmd)
	cmd.Flags().StringVar(&cardFile, "card", "", "vet the A2A Agent Card in this `FILE`, as SERVICE's or as that of the service in its name")
	return cmd
}

func readCard(file string) (string, error) {
	if file == "" {
		return "", nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if _, err := a2awire.ParseCard(text); err != nil {
		return "", fmt.Errorf("%s: %w", file, err)
	}
	return string(text), nil
}

// cardVerdict lets a script act on whether a card was accepted.
func cardVerdict(problem *pb.ServiceProblem) error {
	switch {
	case problem == nil:
		return nil
	case problem.GetReason() == "":
		return exitFailed
	}
	return exitDenied
}

func printReports(cmd *cobra.Command, found *pb.DiscoverResponse) error {
	if wantsJSON(cmd) {
		return printMessage(cmd, found)
	}
	if len(found.GetServices()) == 0 {
		printLine(cmd, "This caller has a role for no service.")
	}
	for _, report := range found.GetServices() {
		printReport(cmd, report)
	}
	return nil
}

func printReport(cmd *cobra.Command, r *pb.ServiceReport) {
	claims := "nothing"
	if c := r.GetClaims(); c != nil {
		var names []string
		for _, t := range c.GetTools() {
			names = append(names, t.GetName())
		}
		claims = fmt.Sprintf("to be %s at %s, with %s", c.GetName(), c.GetEndpoint(), cmp.Or(strings.Join(names, ", "), "no tools"))
	}
	record := r.GetTrackRecord()
	printLine(cmd, "%s: %s", r.GetService(), standing(r))
	printLine(cmd, "  claims    %s", claims)
	printLine(cmd, "  identity  %s", describeIdentity(r.GetIdentity()))
	if signer := r.GetCardSigner(); signer != nil {
		printLine(cmd, "  signed    by %s", cmp.Or(signer.GetSubject(), "the key "+signer.GetKeyHash()))
	}
	printLine(cmd, "  granted   %s", describeGrants(r))
	printLine(cmd, "  record    %d succeeded, %d failed, %d denied, %d results refused, %d times distrusted",
		record.GetSucceeded(), record.GetFailed(), record.GetDenied(), record.GetResultsRefused(), record.GetDistrusted())
}

func describeGrants(r *pb.ServiceReport) string {
	if problem := r.GetProblem(); problem != nil && problem.GetReason() == "" {
		return "not known until it answers"
	}
	return cmp.Or(strings.Join(r.GetGranted(), ", "), "nothing")
}

func standing(r *pb.ServiceReport) string {
	switch problem := r.GetProblem(); {
	case problem == nil:
		return "reachable and trusted"
	case problem.GetReason() == "":
		return "unreachable: " + problem.GetMessage()
	default:
		return fmt.Sprintf("refused (%s): %s", problem.GetReason(), problem.GetMessage())
	}
}

func describeIdentity(id *pb.Identity) string {
	if id == nil {
		return "not proved"
	}
	expires := id.GetExpires().AsTime()
	left := "expired"
	if d := time.Until(expires); d > 0 {
		left = d.Round(time.Second).String()
	}
	return fmt.Sprintf("%s until %s (%s)", id.GetSubject(), expires.Format(time.RFC3339), left)
}
