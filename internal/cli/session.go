package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/postern/postern/internal/wire"
)

// session is what the subcommands for one API share: the way to an agent port, and the user.
type session struct {
	connection connection
	user       optionFlags

	// These are set while a subcommand runs.
	conn  *grpc.ClientConn
	token string
}

func (s *session) addFlags(cmd *cobra.Command) {
	s.connection.addFlags(cmd)
	s.user.addUserFlag(cmd)
}

// command makes a subcommand whose run may return a sidecar's status as it is.
func (s *session) command(use, short string, run func(cmd *cobra.Command, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(len(strings.Fields(use)) - 1),
		RunE: s.connection.run(func(cmd *cobra.Command, conn *grpc.ClientConn, args []string) error {
			options, err := s.user.read()
			if err != nil {
				return err
			}
			s.conn, s.token = conn, options.UserToken
			err = run(cmd, args)
			if _, fromSidecar := status.FromError(err); err != nil && fromSidecar {
				return printRefusal(cmd, wire.ParseStatus(err))
			}
			return err
		}),
	}
}
